_target_: peerage.methods.experts.Heavy
k: 50
