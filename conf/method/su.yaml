_target_: peerage.methods.experts.SU
k: 50
