_target_: peerage.methods.bert.baselines.BertHoRS
encoder: sentence-transformers/all-MiniLM-L6-v2  # a Hugging Face name, or a folder
reviews_per_item: 20
head_width: 16  # of each of the two attention heads
dropout: 0.3
validation: 0.05
epochs: 6
batch_size: 1024
learning_rate: 0.003
