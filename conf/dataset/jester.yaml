defaults:
  - demo
  - _self_

name: jester
stop_mae: 2.5
relevant: 6.0
