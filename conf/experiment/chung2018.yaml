# @package _global_
# Chung et al. (2018): accuracy, lists and neighbourhoods, at three levels of sparsity.
defaults:
  - sweep
  - override /dataset: ml100k
  - override /split: kfold
  - _self_

list_lengths: [10, 20, 30, 40, 50]

hydra:
  sweeper:
    params:
      split.drop_last_months: 0,1,2
      method: su,ce,sce,heavy,pe
