defaults:
  - demo
  - _self_

name: ml10m
