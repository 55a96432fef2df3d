defaults:
  - demo
  - _self_

name: ml25m
