_target_: peerage.methods.experts.CE
k: 50
