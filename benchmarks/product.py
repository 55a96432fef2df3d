"""How near the six co-rating sums come to the machine's matrix-multiply rate."""

import argparse
import sys
from collections.abc import Callable

import torch

from benchmarks import shapes
from benchmarks.watching import seconds
from peerage.cli.display import print_table
from peerage.core.runtime import Runtime, evenly_spaced
from peerage.data.splits import Holdout
from peerage.neighbors.blocks import Operands
from peerage.neighbors.dense_blocks import dense_blocks
from peerage.neighbors.similarity import scaled_rows
from peerage.neighbors.sums import Sums

SIDE, ROWS = 3000, 1024


def best_of_three(job: Callable[[], object], runtime: Runtime) -> float:
    def finished() -> None:
        job()
        if not runtime.on_cpu:
            torch.cuda.synchronize()

    return min(seconds(finished) for _ in range(3))


def only_sums(sums: Sums) -> list[torch.Tensor]:
    for powers in ((1, 0), (2, 0), (0, 1), (0, 2), (1, 1)):  # The count is made already.
        sums.total(*powers)
    return []


def rates(dataset: str, runtime: Runtime) -> tuple[float, float]:
    """Operations a second: on the others' ratings alone, and as dense products would count them."""
    ((train, _),) = Holdout().cut(shapes.load(dataset))
    scaled = scaled_rows("pearson", train.to(runtime.device).by_user, train.scale)
    # With under half of the rows, no pair is saved by symmetry.
    rows = evenly_spaced(
        torch.arange(train.n_users, device=runtime.device), min(ROWS, train.n_users // 2)
    )
    elapsed = best_of_three(
        lambda: list(dense_blocks(Operands(scaled, only_sums, outputs=0), rows, runtime, "")),
        runtime,
    )
    per_cell = 2 * 6 * len(rows) / elapsed
    return per_cell * len(train), per_cell * train.n_users * train.n_items


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.product", description=__doc__)
    parser.add_argument(
        "--datasets", nargs="+", default=["ml1m", "jester", "ml10m_shape"], help=shapes.HELP
    )
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    runtime = Runtime(device=options.device)
    square = torch.rand(SIDE, SIDE, device=runtime.device)
    peak = 2 * SIDE**3 / best_of_three(lambda: square @ square, runtime)
    rows = [
        [dataset, *(f"{rate / peak:.0%}" for rate in rates(dataset, runtime))]
        for dataset in options.datasets
    ]
    title = f"\nShares of the {peak / 1e9:,.0f} GFLOPS of a float32 matrix product"
    print_table(["", "counting ratings", "counting every cell"], rows, title)


if __name__ == "__main__":
    main(sys.argv[1:])
