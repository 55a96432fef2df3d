# The variant r: ratings alone.
defaults:
  - bert_more
  - _self_

use: []
