defaults:
  - wga
  - _self_

_target_: peerage.methods.genetic.methods.PGA
shrinkage: auto  # ratings' worth of everyone's fitness; auto cross-validates it, and 0 is the paper's
