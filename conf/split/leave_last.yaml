defaults:
  - none
  - _self_

_target_: peerage.data.splits.LeaveLast
name: leave_last
n: 1
