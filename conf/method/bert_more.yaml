_target_: peerage.methods.bert.more.BertMore
preset: fast  # fast or paper; it fills in each null below
use: [sentiment, metadata]  # [] is the paper's variant r, and [sentiment] its r+s; attributes adds the user's
encoder: null  # a Hugging Face name, a folder, or none
numbers: null  # sentence: written out for the encoder; beside: handed to the layers after it
wording: short  # of the sentence: short, or labelled, which is about twice as long
dropout: null
epochs: null
batch_size: null
learning_rate: null
validation: 0.05
max_tokens: 128
sentiment_model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
reviews_per_item: 20
# With numbers=beside:
factors: 31
regularization: 1.3
encoder_rate: 0.0  # above 0, the encoder is fine-tuned at this learning rate
