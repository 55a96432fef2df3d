# Long-tailed ratings of any shape. These values are ML-10M's.
defaults:
  - demo
  - _self_

_target_: peerage.data.datasets.Synthetic
name: synthetic
n_users: 70000
n_items: 10700
n_ratings: 10000000
seed: 0
