_target_: peerage.methods.bert.baselines.BertCF
k: 30
encoder: sentence-transformers/all-MiniLM-L6-v2  # a Hugging Face name, or a folder
