_target_: peerage.methods.experts.pe.PE
k: 50
validation: 0.2  # the share of the training ratings for the search and the choices below
swaps: 1000
swaps_at_once: 25  # the best of so many may be kept; the paper tries one at a time
searched_users: 1000  # at most this many users' experts train the SVM
pools: [all, personal, shared]  # the measures on which a candidate may be strong
cost_ratios: [1.0, 3.0, 9.0]  # the positives' total cost over the negatives'
costs: [0.3, 30.0]  # the negatives' total cost; lower regularises more
