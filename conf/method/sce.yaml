_target_: peerage.methods.experts.baselines.SCE
k: 50
pool: 4  # the pool of common experts, as a multiple of k
