_target_: peerage.methods.ials.IALS
factors: 64
confidence: auto  # a pair's confidence is 1 + this times log2(1 + its summed weight)
regularization: 30.0
sweeps: 6
