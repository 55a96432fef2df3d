"""A small synthetic data set on which every method has something to find."""

import numpy as np
import pandas as pd

from peerage.data.ratings import Ratings
from peerage.data.side import with_items, with_reviews

GENRES = ("Comedy", "Drama", "Horror", "Romance", "Western")
ADJECTIVES = ("Silent", "Golden", "Last", "Hidden", "Broken", "Distant", "Wild", "Frozen")
NOUNS = ("River", "Garden", "Signal", "Harbour", "Mirror", "Road", "Tower", "Summer", "Island")
PRAISE = ("A wonderful film.", "Moving, clever and beautifully made.", "A joy to watch.")
SCORN = ("A dreadful film.", "Dull, clumsy and far too long.", "A waste of an evening.")
REVIEWS_PER_ITEM = 4
DAY = 86_400
START = pd.Timestamp("2020-01-01").timestamp()


def demo(n_users: int = 300, n_items: int = 150, n_groups: int = 4, seed: int = 0) -> Ratings:
    """User u is in taste group u % n_groups. Each group has its own liking for each genre."""
    random = np.random.default_rng(seed)
    genre = random.integers(len(GENRES), size=n_items)
    quality = random.normal(0, 0.45, n_items)
    released = START + random.integers(0, 500, n_items) * DAY
    taste = random.normal(0, 0.7, (n_groups, len(GENRES)))[np.arange(n_users) % n_groups][:, genre]

    activity = random.lognormal(0, 0.5, (n_users, 1))
    appeal = random.lognormal(0, 0.6, n_items) * np.exp(0.7 * taste + 0.5 * quality)
    users, items = np.nonzero(random.random((n_users, n_items)) < 0.14 * activity * appeal)
    generosity = random.normal(0, 0.35, n_users)
    noise = random.normal(0, 0.5, len(users))
    stars = 3.2 + generosity[users] + quality[items] + taste[users, items] + noise
    delay = random.exponential(random.uniform(10, 120, n_users)[users]) * DAY
    frame = pd.DataFrame(
        {
            "user": users + 1,
            "item": items + 1,
            "rating": stars.round().clip(1, 5),
            "timestamp": (released[items] + delay).round(),
        }
    )
    ratings = with_items(
        Ratings.from_frame(frame, scale=(1, 5)).as_if_from_a_file(), _films(genre, released)
    )
    return with_reviews(ratings, _reviews(quality, random))


def _films(genre: np.ndarray, released: np.ndarray) -> pd.DataFrame:
    ids = range(1, len(genre) + 1)
    return pd.DataFrame(
        {
            "item": ids,
            "title": [
                f"The {ADJECTIVES[n % len(ADJECTIVES)]} {NOUNS[n % len(NOUNS)]} {n}" for n in ids
            ],
            "genres": np.array(GENRES)[genre],
            "release_date": pd.to_datetime(released, unit="s").strftime("%Y-%m-%d"),
        }
    )


def _reviews(quality: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    items = np.arange(len(quality)).repeat(REVIEWS_PER_ITEM)
    fresh = quality[items] + random.normal(0, 0.3, len(items)) > 0
    text = np.where(fresh, random.choice(PRAISE, len(items)), random.choice(SCORN, len(items)))
    return pd.DataFrame({"item": items + 1, "text": text, "fresh": fresh})
