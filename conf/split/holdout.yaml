defaults:
  - none
  - _self_

_target_: peerage.data.splits.Holdout
name: holdout
test_fraction: 0.2
