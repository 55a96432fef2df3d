# Lee's "*J".
defaults:
  - knn
  - _self_

jaccard: true
