method:
  _target_: peerage.methods.bias.Bias
  user_shrinkage: 5.0
  item_shrinkage: 5.0
  sweeps: 15
ranker:
  _target_: peerage.methods.ease.EASE
  ridge: auto
  exact_items: 4096
dataset:
  _target_: peerage.data.datasets.FileDataset
  name: file
  items: null
  reviews: null
  min_ratings: 1
  relevant: null
  feedback: auto
  repeats: auto
  path: ratings.csv
  user: null
  item: null
  rating: null
  timestamp: null
  weight: null
  scale: null
  unrated: null
  layout: long
  separator: null
  sheet: null
  header: null
  decimal: null
  encoding: null
  date_format: null
split:
  _target_: peerage.data.splits.Holdout
  name: holdout
  keep: null
  drop_last_months: 0
  test_fraction: 0.2
seed: 0
device: auto
memory_gb: null
tune: {}
metric: null
test_times: false
refit: true
save: true
ranking: true
cutoffs:
- 10
ranked_users: 10000
list_lengths: []
