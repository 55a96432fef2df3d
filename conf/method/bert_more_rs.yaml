# The variant r+s.
defaults:
  - bert_more
  - _self_

use: [sentiment]
