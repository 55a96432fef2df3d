defaults:
  - none
  - _self_

_target_: peerage.data.splits.NewItems
name: new_items
test_fraction: 0.2
