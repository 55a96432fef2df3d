"""The public logs that have no ratings."""

import json
from pathlib import Path

import pandas as pd

from peerage.data.datasets.downloads import PlainFiles
from peerage.data.datasets.published import Published
from peerage.data.ratings import Ratings, read_ratings
from peerage.data.side import with_items

GITHUB = "https://raw.githubusercontent.com"
GOWALLA = f"{GITHUB}/jindeok/Turbo-CF/233f7f4d62c31f16879d5ef74e41edbc2f736503/dataset"
BEAUTY = f"{GITHUB}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data"


def _check_ins(matrix: Path) -> Ratings:
    from scipy.sparse import load_npz

    users, items = load_npz(matrix).nonzero()
    return Ratings.from_frame(pd.DataFrame({"user": users, "item": items}))


def _beauty(sequences: Path, attributes: Path) -> Ratings:
    numbers = json.loads(attributes.read_bytes())
    table = pd.DataFrame({"item": list(numbers), "attributes": list(numbers.values())})
    return with_items(read_ratings(sequences, layout="sequences"), table)


def _gowalla(part: str, sha256: str) -> Published:
    return Published(PlainFiles(GOWALLA, "gowalla", {f"gowalla_{part}.npz": sha256}), _check_ins)


LOGS = {
    "gowalla": _gowalla(
        "train", "dc494c4f04608a0894d13e5e12201db6522f26098b09ab1994738ff9cd8b2abb"
    ),
    "beauty": Published(
        PlainFiles(
            BEAUTY,
            "beauty",
            {
                "Beauty.txt": "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
                "Beauty_item2attributes.json": (
                    "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4"
                ),
            },
        ),
        _beauty,
    ),
}
PUBLISHED_TESTS = {
    "gowalla": _gowalla("test", "dc80ad6472f698392a188b6296ad6165b589a8aeb67c2d8d40bb34ad681546df")
}
