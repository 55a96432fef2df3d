defaults:
  - demo
  - _self_

_target_: peerage.data.datasets.FileDataset
name: file
path: null  # a file, a folder, a pattern or [a.csv,b.csv]
# Columns, by name or by position from 0. null matches the usual names.
user: null
item: null
rating: null
timestamp: null  # false ignores times
weight: null  # a column of quantities or play counts; false ignores it
scale: null  # [lowest,highest]; null takes the span of the training ratings
unrated: null  # a value that means "not rated", such as 0 or -1
# long: a row per event; wide: a row per user; wide_items: a row per item;
# sequences: a line per user, with the id and then the items in order
layout: long
# For when the reader cannot tell.
separator: null
sheet: null
header: null  # true or false
decimal: null  # . or ,
encoding: null
date_format: null
