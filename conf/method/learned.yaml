_target_: peerage.methods.learned.method.Learned
use: [time, metadata, attributes]  # where the data has them; add sentiment to score reviews
objective: squared  # squared (best RMSE) or absolute (best MAE)
coverage: 0.9  # the share of ratings that the intervals should hold
k: auto  # neighbours on each side, up to 200; auto is 20, or 50 on small, sparse data
neighbors: true
pool: 400000  # neighbours come from the heaviest raters, who have so many ratings; null takes everyone
factors: 32  # at most; sparse data gets fewer
covariance: true  # used only on a small, densely rated catalogue
sweeps: auto  # from 6 where users and items have many ratings to 16 on small, sparse data
epochs: 4
learning_rate: 0.02
encoder: null  # a Hugging Face name or a folder, to read the metadata with a pretrained model
sentiment_model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
reviews_per_item: 20
cuts: 8  # at most so many times, the ranker holds events out; fewer fit faster
without_signals: []  # of the ranker, such as [spectrum,users]
