"""Personalized experts (Chung, Kim, Park and Lee, 2018), and the paper's baselines.

| In the paper                                | Here                                           |
|---------------------------------------------|------------------------------------------------|
| The prediction from a neighbourhood         | `peerage.neighbors.average.weighted_average`   |
| Sim                                         | `peerage.neighbors.similarity.pearson`         |
| EA, HA, NA, EC, CA and UA                   | `measures`, one function for each              |
| The common expertise of CE and SCE          | `measures.common_expertise`                    |
| SU, CE and SCE                              | `baselines`                                    |
| The random search for a user's experts      | `swaps.search_groups`, `labels.GroupError`     |
| The cost-sensitive SVM, with C+ and C-      | `svm.svm_objective`, minimised by `fit_svm`    |
| PE                                          | `pe.PE`                                        |
| Coverage, diversity, neighbourhood overlap  | `metrics`                                      |
| MAE per user, miss rate, precision, recall  | `peerage.evaluation.accuracy`                  |
"""
