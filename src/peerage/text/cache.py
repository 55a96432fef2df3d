"""Run a model over texts once: results are kept on disk under the model's content and the text."""

import hashlib
import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from peerage.core.files import writable_cache_folder
from peerage.core.runtime import progress, spans
from peerage.text.encoder import Encoder, Pooling

BATCH = 64
LOCK_SECONDS = 120


def encode_once(encoder: Encoder, texts: Sequence[str], pool: Pooling, label: str) -> Tensor:
    """A vector per text; `label` names the kind. -> (len(texts), D), on the CPU.

    Each batch is stored as it is done, so an interrupted run loses little.
    """
    path = writable_cache_folder("text") / f"{label}-{encoder.digest()[:20]}.sqlite"
    try:
        vectors = _encode_missing(path, encoder, texts, pool, label)
    except sqlite3.DatabaseError:
        path.unlink(missing_ok=True)
        vectors = _encode_missing(path, encoder, texts, pool, label)
    return torch.from_numpy(np.stack([np.frombuffer(vectors[text], np.float32) for text in texts]))


def _encode_missing(
    path: Path, encoder: Encoder, texts: Sequence[str], pool: Pooling, label: str
) -> dict[str, bytes]:
    keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
    with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as store:
        # SQLite does not notice damage inside a value, so each has a checksum.
        store.execute("CREATE TABLE IF NOT EXISTS checked (key BLOB PRIMARY KEY, vector, crc)")
        vectors = {
            text: vector
            for text, key in keys.items()
            for vector, crc in store.execute("SELECT vector, crc FROM checked WHERE key=?", [key])
            if isinstance(vector, bytes) and zlib.crc32(key + vector) == crc
        }
        # Texts of like length share a batch, so little of it is padding.
        missing = [text for text in keys if text not in vectors]
        missing.sort(key=lambda text: len(encoder.tokenizer.encode(text)))
        for span in progress(spans(len(missing), BATCH), label):
            with torch.no_grad():
                found = encoder.pooled(missing[span], pool).cpu().numpy()
            vectors |= zip(missing[span], map(np.ndarray.tobytes, found), strict=True)
            rows = [(keys[t], vectors[t], zlib.crc32(keys[t] + vectors[t])) for t in missing[span]]
            with store:
                store.executemany("INSERT OR REPLACE INTO checked VALUES (?, ?, ?)", rows)
    return vectors
