_target_: peerage.methods.experts.baselines.Heavy
k: 50
