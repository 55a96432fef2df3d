# The other data sets start from these values.
_target_: peerage.data.datasets.Dataset
name: demo
items: null  # a table of item id and text columns
users: null  # a table of user id and attributes; true asks a named set for its own
reviews: null  # a table of item id and text
min_ratings: 1  # leave out the users and items that have fewer
relevant: null  # the lowest liked rating: 6 on Jester, else 75% of the way up the scale
feedback: auto  # auto, ratings, or implicit to ignore any ratings
repeats: auto  # whether lists may hold a user's own items; auto: where a tenth of events repeat
