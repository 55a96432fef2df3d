# @package _global_
# What the experiments share. Folders follow from the options, so the same command resumes.
save: false
ranking: false

hydra:
  mode: MULTIRUN
  sweep:
    dir: multirun/${hydra.runtime.choices.experiment}
    subdir: ${hydra.runtime.choices.method}-${digest:${hydra.job.override_dirname}}
