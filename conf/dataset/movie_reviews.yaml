defaults:
  - demo
  - _self_

_target_: peerage.data.datasets.MovieReviews
name: movie_reviews
min_ratings: 25
