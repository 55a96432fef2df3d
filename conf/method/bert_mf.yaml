defaults:
  - mf
  - _self_

_target_: peerage.methods.bert.baselines.BertMF
encoder: sentence-transformers/all-MiniLM-L6-v2  # a Hugging Face name, or a folder
