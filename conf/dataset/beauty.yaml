defaults:
  - demo
  - _self_

name: beauty
