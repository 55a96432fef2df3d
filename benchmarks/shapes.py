"""The data of the benchmarks: named sets, and synthetic ones of several shapes."""

import re

import peerage

# Users, items and ratings.
SHAPES = {
    "square_small": (1_000, 1_000, 50_000),
    "users_small": (5_000, 200, 50_000),
    "items_small": (200, 5_000, 50_000),
    "sparse_small": (20_000, 10_000, 80_000),
    "square": (8_000, 8_000, 1_000_000),
    "users": (40_000, 500, 1_000_000),
    "items": (500, 40_000, 1_000_000),
    "sparse": (100_000, 50_000, 500_000),
    "sparse_huge": (500_000, 100_000, 2_000_000),
    "ml10m_shape": (70_000, 10_700, 10_000_000),
    "ml32m_shape": (200_000, 84_000, 32_000_000),
}
SMALL = [name for name in SHAPES if name.endswith("_small")]
LARGE = [name.removesuffix("_small") for name in SMALL]
HELP = f"named sets, USERSxITEMSxRATINGS, or {', '.join(SHAPES)}"


def load(name: str) -> peerage.Ratings:
    shape = map(int, name.split("x")) if re.fullmatch(r"\d+x\d+x\d+", name) else SHAPES.get(name)
    if shape is None:
        return peerage.load_dataset(name)
    sizes = dict(zip(("n_users", "n_items", "n_ratings"), shape, strict=True))
    return peerage.load_dataset("synthetic", **sizes)
