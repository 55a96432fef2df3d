"""Run the CUDA tests, and then time the card beside the CPU. It needs no network, and no Hydra."""

import subprocess
import sys

import torch

from benchmarks import product, stages

DATASETS = ["--datasets", "square", "users", "sparse"]
METHODS = ["--methods", "knn", "pga", "pe", "mf", "learned"]
TESTS = ["tests/devices"]


def main() -> int:
    if not torch.cuda.is_available():
        print("error: PyTorch finds no CUDA GPU here", file=sys.stderr)
        return 2
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-m", "cuda", *TESTS])
    for device in ("cuda", "cpu"):
        print(f"\nOn {device}")
        product.main(["--datasets", "square", "users", "--device", device])
        stages.main([*DATASETS, *METHODS, "--device", device])
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main())
