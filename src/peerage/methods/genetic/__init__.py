"""Similarity tuned by a genetic algorithm (S. Lee, 2018).

| In the paper                         | Here                                                    |
|--------------------------------------|---------------------------------------------------------|
| S: Pearson, cosine and MSD; J        | `peerage.neighbors.similarity`, one function for each   |
| sim = S^w J^(1 - w)                  | `similarity.log_weighted_similarity`                    |
| The prediction                       | `peerage.neighbors.average.weighted_average`            |
| The fitness f, which is the MAE      | `fitness.error_curves`, read by `fitness.fitness`       |
| w from a genome's bits               | `algorithm.decode`                                      |
| X_i and T_n                          | `algorithm.scaled_fitness`, `temperature`               |
| The chance of selection              | `algorithm.selection_odds`                              |
| Crossover and mutation               | `algorithm.cross`, `mutate`                             |
| WGA and PGA                          | `methods`                                               |
| MAE and F1                           | `peerage.evaluation.accuracy`                           |
"""
