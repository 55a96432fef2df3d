"""BERT-More (Jeung, Jeon and Lee, 2025), and the baselines that the paper compares it with.

| In the paper                           | Here                                             |
|----------------------------------------|--------------------------------------------------|
| The input sentence                     | `sentences.Sentences.sentence`                   |
| The user's and the movie's mean rating | `sentences.MeanRatings`, `means_out_of_fold`     |
| The sentiment score                    | `peerage.text.items.item_sentiment`              |
| The regression head                    | `networks.SentenceRegressor.forward`             |
| Training; r, r+s, r+m and r+s+m        | `more.PRESETS["paper"]`; `more.BertMore.use`     |
| BERT-CF, BERT-MF and BERT-HoRS         | `baselines`                                      |
| MAE and MSE                            | `peerage.evaluation.accuracy`                    |
"""
