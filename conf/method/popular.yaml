_target_: peerage.methods.popular.Popular
