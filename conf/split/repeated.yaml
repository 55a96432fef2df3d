defaults:
  - none
  - _self_

_target_: peerage.data.splits.Holdout
name: repeated
test_fraction: 0.2
repeats: 5
