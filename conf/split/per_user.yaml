defaults:
  - none
  - _self_

_target_: peerage.data.splits.PerUser
name: per_user
test_fraction: 0.2
by: time  # time or random
