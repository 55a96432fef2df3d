defaults:
  - demo
  - _self_

name: ml100k
