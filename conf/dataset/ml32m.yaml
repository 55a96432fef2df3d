defaults:
  - demo
  - _self_

name: ml32m
