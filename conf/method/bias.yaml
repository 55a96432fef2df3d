_target_: peerage.methods.bias.Bias
user_shrinkage: 5.0
item_shrinkage: 5.0
sweeps: 15
