defaults:
  - demo
  - _self_

name: ml1m
