defaults:
  - demo
  - _self_

name: movielens_sample
