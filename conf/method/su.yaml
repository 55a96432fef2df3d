_target_: peerage.methods.experts.baselines.SU
k: 50
