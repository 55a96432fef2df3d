_target_: peerage.methods.popular.Popular
half_life_days: auto  # auto chooses on validation events; null counts old and new events alike
