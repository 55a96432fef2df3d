defaults:
  - none
  - _self_

_target_: peerage.data.splits.KFold
name: kfold
folds: 5
