"""Run a model over texts once: results are kept on disk under the model's content and the text."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from peerage.core.files import cache_folder
from peerage.core.runtime import progress, spans
from peerage.text.encoder import Encoder, Pool

BATCH = 64
LOCK_SECONDS = 120


def encode_once(encoder: Encoder, texts: Sequence[str], pool: Pool, label: str) -> Tensor:
    """A vector per text; `label` names the kind. -> (len(texts), D), on the CPU.

    Each batch is stored as it is done, so an interrupted run loses little.
    """
    folder = cache_folder() / "text"
    folder.mkdir(parents=True, exist_ok=True)
    keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
    path = folder / f"{label}-{encoder.digest()[:20]}.sqlite"
    with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

        def stored(text: str) -> tuple[bytes] | None:
            return store.execute("SELECT vector FROM vectors WHERE key=?", [keys[text]]).fetchone()

        # Texts of like length share a batch, so little of it is padding.
        missing = [text for text in keys if stored(text) is None]
        missing.sort(key=lambda text: len(encoder.tokenizer.encode(text)))
        for span in progress(spans(len(missing), BATCH), label):
            with torch.no_grad():
                vectors = encoder.pooled(missing[span], pool).cpu().numpy()
            rows = zip(map(keys.get, missing[span]), map(np.ndarray.tobytes, vectors), strict=True)
            with store:
                store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        found = [row[0] for text in texts if (row := stored(text))]
    return torch.from_numpy(np.stack([np.frombuffer(vector, np.float32) for vector in found]))
