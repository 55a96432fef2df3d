defaults:
  - demo
  - _self_

name: ml20m
