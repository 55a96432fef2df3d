_target_: peerage.methods.mf.MF
factors: 31
regularization: 1.0
validation: 0.05  # the share of the training ratings that picks the best checkpoint
epochs: 10
batch_size: auto  # the most; auto is 8192, or 1/400 of the ratings if that is more
learning_rate: 0.02
