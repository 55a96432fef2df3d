defaults:
  - wga
  - _self_

_target_: peerage.methods.genetic.PGA
shrinkage: 1000.0  # ratings' worth of everyone's fitness; 0 is the paper's
