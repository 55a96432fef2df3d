defaults:
  - none
  - _self_

_target_: peerage.data.splits.NewUsers
name: new_users
test_fraction: 0.2  # of the users
given: 0.8  # the share of a new user's history that comes as a profile; 0 for none
