hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: sweep
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: "Fit a method, measure it on test ratings, and save the run.\n\n  peerage\
      \ train method=pga dataset=movielens_sample\n  peerage train dataset=file dataset.path=ratings.csv\n\
      \  peerage train -m method=knn,wga,pga method.k=10,30 split=kfold   (a sweep)\n\
      \  peerage train experiment=leaderboard dataset=movielens_sample\n\nChoose one\
      \ from each group, as in method=knn:\n\n$APP_CONFIG_GROUPS\nChange any value\
      \ below, as in method.k=10. Add --help to a command to see its own values.\n\
      \n$CONFIG\nFor Hydra's flags, see --hydra-help."
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: INFO
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
      httpx:
        level: WARNING
      httpx2:
        level: WARNING
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.sweep.dir='sweep'
    - hydra.mode=MULTIRUN
    task:
    - method=bias,mf,pga,pe
    - dataset=file
    - dataset.path='r.csv'
  job:
    name: train
    chdir: null
    override_dirname: dataset.path='r.csv',dataset=file,method=bias,mf,pga,pe
    id: ???
    num: ???
    config_name: train
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /study
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /peerage/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      experiment: null
      split: holdout
      dataset: file
      method: learned
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
method:
  _target_: peerage.methods.learned.Learned
  use:
  - time
  - metadata
  objective: squared
  coverage: 0.9
  k: 20
  neighbors: true
  factors: 32
  covariance: true
  sweeps: 8
  epochs: 4
  learning_rate: 0.02
  encoder: null
  sentiment_model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
  reviews_per_item: 20
dataset:
  _target_: peerage.data.datasets.FileDataset
  name: file
  items: null
  reviews: null
  min_ratings: 1
  relevant: null
  stop_mae: null
  path: r.csv
  user: null
  item: null
  rating: null
  timestamp: null
  scale: null
  layout: long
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
refit: true
save: true
ranking: true
list_lengths: []
