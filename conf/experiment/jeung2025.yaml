# @package _global_
# Jeung et al. (2025): one 75/25 split at each data size, and five of all the ratings.
defaults:
  - sweep
  - override /dataset: movie_reviews
  - override /split: repeated
  - _self_

split:
  test_fraction: 0.25
  repeats: ${if_null:${split.keep},5,1}

hydra:
  sweeper:
    params:
      split.keep: null,5000,10000,15000,20000,25000,30000,35000,40000
      method: bias,knn_items,mf,bert_cf,bert_mf,bert_hors,bert_more_r,bert_more_rs,bert_more_rm,bert_more
