# holdout for the named rating sets and for data with no times, and else per_user.
# gowalla has its published split, and beauty has leave_last.
defaults:
  - none
  - _self_

_target_: peerage.data.datasets.usual_splits.Auto
name: auto
test_fraction: 0.2
