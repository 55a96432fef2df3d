defaults:
  - demo
  - _self_

name: ml1m
stop_mae: 0.65
