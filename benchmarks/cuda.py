"""Run the CUDA tests, and then time the card, within ten minutes. It needs no network or Hydra."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from tests.samples import random_bert

ROOT = Path(__file__).parents[1]
SECONDS = 560
BERT_BASE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "initializer_range": 0.02,
}


def parts(models: list[str]) -> list[list[str]]:
    """The arguments of `python -m`, with the most telling first."""
    dense, log = ("jester", "gowalla") if os.environ.get("PEERAGE_DATA") else ("users", "sparse")
    on_card, predictors = ["--device", "cuda"], ["--methods", "knn", "pga", "pe", "mf", "learned"]
    stages = ["benchmarks.stages", *on_card, "--steps", "fit", "predict", "recommend", "--datasets"]
    return [
        ["pytest", "-q", "-m", "cuda", "-n", "4", "tests/devices"],
        [*stages, dense, *predictors],
        [*stages, log, "--methods", "cooccurrence", "ials", "ease", "learned"],
        ["benchmarks.encoder", *on_card, "--dataset", "demo", "--steps", "20", *models],
        ["benchmarks.product", *on_card, "--datasets", "square", "users"],
        [*stages, "square", *predictors],
    ]


def run_until(deadline: float, arguments: list[str]) -> bool:
    """Whether it passed in time."""
    process = psutil.Popen([sys.executable, "-m", *arguments], cwd=ROOT)
    try:
        return process.wait(max(deadline - time.monotonic(), 0)) == 0
    except psutil.TimeoutExpired:
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        print("Out of time:", *arguments, file=sys.stderr)
        return False


def main() -> int:
    if not torch.cuda.is_available():
        print("error: PyTorch finds no CUDA GPU here", file=sys.stderr)
        return 2
    deadline = time.monotonic() + SECONDS
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # The speed of training does not depend on the weights.
        base = random_bert(Path(folder) / "base", 0, **BERT_BASE)
        models = ["--encoder", base, "--sentiment-model", random_bert(Path(folder) / "tiny", 0)]
        passed = [run_until(deadline, part) for part in parts(models)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
