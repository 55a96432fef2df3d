defaults:
  - demo
  - _self_

name: ml100k
stop_mae: 0.65
