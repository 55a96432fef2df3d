"""Small inputs, written as {user: {item: rating}}."""

import string

import numpy as np
import pandas as pd
import torch

from peerage import Ratings


def frame_of(profiles):
    rows = [(user, *rated) for user, profile in profiles.items() for rated in profile.items()]
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


def ratings_of(profiles, **options):
    return Ratings.from_frame(frame_of(profiles), **options)


def profiles_of(ratings):
    profiles = {}
    for user, item, rating in ratings.to_frame()[["user", "item", "rating"]].itertuples(
        index=False
    ):
        profiles.setdefault(user, {})[item] = round(float(rating), 4)
    return profiles


def random_profiles(seed, users=25, items=14, density=0.45, levels=(1, 2, 3, 4, 5)):
    random = np.random.default_rng(seed)
    rated = random.random((users, items)) < density * random.uniform(0.3, 1.7, items)
    values = random.choice(levels, (users, items))
    return {
        f"u{user}": {f"i{item}": values[user, item].item() for item in np.flatnonzero(row)}
        for user, row in enumerate(rated)
        if row.any()
    }


def purchases(seed=0, users=150, items=60):
    """Baskets from three departments, with quantities. People often buy the same again."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        weights = np.where(np.arange(items) % 3 == user % 3, 12.0, 1) / (5 + np.arange(items))
        for day in random.choice(300, random.integers(2, 8), replace=False):
            basket = random.choice(items, random.integers(1, 6), False, weights / weights.sum())
            weights[basket] *= 2
            date = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)
            rows += [(user, item, random.integers(1, 9), date) for item in basket]
    return pd.DataFrame(rows, columns=["user", "item", "quantity", "date"])


def every_pair(profiles):
    items = sorted({item for profile in profiles.values() for item in profile})
    return tuple(zip(*[(user, item) for user in profiles for item in items], strict=True))


def flipped(profiles):
    by_item = {}
    for user, profile in profiles.items():
        for item, rating in profile.items():
            by_item.setdefault(item, {})[user] = rating
    return by_item


def random_bert(folder, seed, **settings):
    """Save a tiny, untrained BERT classifier that spells out the words that it lacks."""
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] user item mean sentiment the"
    words += " comedy drama horror romance western"
    letters = string.ascii_lowercase + string.digits
    tokens = [*words.split(), *string.punctuation, *letters, *(f"##{c}" for c in letters)]
    BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    usual = {"num_hidden_layers": 1, "initializer_range": 0.3, **sizes}
    config = BertConfig(vocab_size=len(tokens), **usual | settings)
    torch.manual_seed(seed)
    BertForSequenceClassification(config).save_pretrained(folder)
    return str(folder)
