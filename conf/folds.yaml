defaults:
  - dataset: demo
  - split: auto
  - _self_

seed: 0
out: null  # a folder
format: csv  # or parquet
