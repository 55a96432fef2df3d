defaults:
  - demo
  - _self_

name: insteval
