defaults:
  - none
  - _self_

_target_: peerage.data.splits.Given
name: given
test: null
