_target_: peerage.methods.experts.baselines.CE
k: 50
