defaults:
  - demo
  - _self_

name: ml_latest_small
