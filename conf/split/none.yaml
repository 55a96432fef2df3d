# The other splits start from these values.
_target_: peerage.data.splits.NoTest
name: none
keep: null  # use only this many ratings, drawn at random
drop_last_months: 0  # of the training ratings
