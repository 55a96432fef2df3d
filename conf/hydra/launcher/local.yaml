# Several runs of a sweep at once on this machine. Each has its own memory_gb.
defaults:
  - joblib

n_jobs: 2
batch_size: 1
