defaults:
  - demo
  - _self_

_target_: peerage.data.datasets.FileDataset
name: file
path: null
# Columns, by name or by position from 0. null matches the usual names.
user: null
item: null
rating: null
timestamp: null  # false ignores times
scale: null  # [lowest,highest]; null takes the span of the training ratings
layout: long  # long: a row per rating; wide: a row per user and a column per item
encoding: null
date_format: null
