defaults:
  - none
  - _self_

_target_: peerage.data.splits.Temporal
name: temporal
test_fraction: 0.2
