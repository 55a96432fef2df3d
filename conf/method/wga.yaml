_target_: peerage.methods.genetic.methods.WGA
k: 30
similarity: pearson  # pearson, cosine or msd
validation: 0.1  # the share of the training ratings on which fitness is measured
grid: auto  # values of w at which it is measured (9, or 33 on small data); null measures every genome
bits: 12
population: 72
generations: 20
crossover: 0.45
mutation: 0.1
pressure: 1.0  # the paper's c
annealing: printed  # printed or sharpening
stop_mae: auto  # the search stops at this MAE; auto is the paper's threshold on its data sets
