_target_: peerage.methods.ease.EASE
ridge: auto  # auto is the square root of the number of pairs, and less on sparse data
exact_items: 4096  # the regression is exact among this many of the most rated items
