# The variant r+m.
defaults:
  - bert_more
  - _self_

use: [metadata]
