_target_: peerage.methods.cooccurrence.Cooccurrence
k: 100  # the neighbours that each item keeps
