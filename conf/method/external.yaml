# Another tool's answers for the folds of `peerage split`. With several, add a column `fold`.
_target_: peerage.evaluation.external.External
label: external  # its name in reports
predictions: null  # a file of user, item and prediction
lists: null  # a file of user, item and rank
