defaults:
  - method: learned
  - ranker: ease  # whose candidates a method that only predicts ratings lists
  - dataset: demo
  - split: auto
  - _self_
  - experiment: null
  # A run writes nothing until it has finished, so that a failure cannot damage an earlier run.
  - override hydra/job_logging: none

seed: 0
device: auto  # auto, cpu, cuda or cuda:N
memory_gb: null  # the budget for working tensors: 2 on a CPU, most of the free memory on a GPU
tune: {}  # +tune.k=[10,30] lets each fold choose on validation ratings; tune=usual is a ready grid
metric: null  # what tuning and sweepers go by, such as rmse or ndcg_at_20; null is MAE, or nDCG@10
test_times: false  # true gives the method the time of each test rating
refit: true  # fit the saved model again, on all of the dataset
save: true
ranking: true  # measure lists
cutoffs: [10]  # the lengths at which lists are measured
ranked_users: 10000  # lists are measured for a sample of at most this many users, or for all
list_lengths: []  # such as [10,20]: also measure coverage, diversity and neighbourhoods

hydra:
  output_subdir: null
  callbacks:
    require_own_folder: {_target_: peerage.cli.sweeps.RequireOwnFolder}
  # A sweep would log every request for a pretrained model.
  hydra_logging: {loggers: {httpx: {level: WARNING}, httpx2: {level: WARNING}}}
  # Microseconds keep apart the runs that start together.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  help:
    template: |-
      Fit a method, measure it on test ratings, and save the run.

        peerage train method=pga dataset=movielens_sample
        peerage train dataset=file dataset.path=ratings.csv
        peerage train -m method=knn,wga,pga method.k=10,30 split=kfold   (a sweep)
        peerage train experiment=leaderboard dataset=movielens_sample

      Choose one from each group, as in method=knn:

      $APP_CONFIG_GROUPS
      Change any value below, as in method.k=10. Add --help to a command to see its own values.

      $CONFIG
      For Hydra's flags, see --hydra-help.
