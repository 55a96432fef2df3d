# @package _global_
# Lee (2018): MAE and F1 against k. Add dataset=ml100k for the quick half.
defaults:
  - sweep
  - override /method: knn
  - override /split: kfold
  - _self_

audit: true  # beside pga, draw what picking each user's w on the test ratings would give
shared_k: [5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60]  # one pass serves all of these

hydra:
  sweeper:
    params:
      dataset: ml100k,jester
      method.similarity: pearson,cosine,msd
      method: knn,knn_jaccard,wga,pga
      method.k: range(5,65,5)
