# @package _global_
# Every method that the data allows, each tuned on validation ratings. Choose any dataset and split.
defaults:
  - sweep
  - _self_

tune: usual
ranking: true
skip_unsuited: true

hydra:
  sweeper:
    params:
      method: bias,knn,wga,pga,su,ce,sce,heavy,pe,mf,bert_cf,bert_mf,bert_hors,bert_more,popular,cooccurrence,ease,ials,learned
