defaults:
  - demo
  - _self_

name: jester
relevant: 6.0
