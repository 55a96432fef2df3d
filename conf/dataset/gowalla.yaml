defaults:
  - demo
  - _self_

name: gowalla
