_target_: item_mean.ItemMean
damping: 5.0
