# Item-based neighbours.
defaults:
  - knn
  - _self_

item_based: true
