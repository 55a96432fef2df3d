"""Measure a few rows against only the others that a request asks about, as for one list."""

import torch
from torch import Tensor

from peerage.core.runtime import BLOCK_SHARE, FLOAT, Runtime
from peerage.core.sparse import CPU_TILE
from peerage.neighbors.blocks import Asked, Block, Operands

# It pays if the others that are asked about have at most this share of the ratings.
MOST_SHARE = 0.4
MATRICES_ALIVE = 4


def narrow_block(operands: Operands, rows: Tensor, asked: Asked, runtime: Runtime) -> Block | None:
    """None if the rows or the others are too many. A single row has a quicker kernel."""
    row_bytes = MATRICES_ALIVE * FLOAT * (operands.width + operands.own.n_columns)
    most = min(CPU_TILE, BLOCK_SHARE * runtime.budget / row_bytes)
    if not 1 < len(rows) <= most or len(columns := asked.pairs.columns.unique()) > CPU_TILE:
        return None
    matrix = operands.others.matrix
    wanted = asked.raters.take(columns).columns.unique()
    if matrix.counts[wanted].sum() > MOST_SHARE * len(matrix.values):
        return None
    own, others = operands.own.take(rows), matrix.take(wanted)
    values, marks = own.dense_columns(), own.pattern().dense_columns()  # (C, B) each

    def total(own_power: int, other_power: int) -> Tensor:
        table = values**own_power if own_power else marks
        return others.with_values(others.values**other_power).times(table)

    measured = operands.measure(total, own.counts.float(), operands.others.sizes[wanted, None])
    own_places, measures = operands.own_places(rows)[:, None], []
    for each in measured:
        block = torch.full([len(rows), operands.width], operands.floor, device=rows.device)
        measures.append(
            block.index_copy_(1, wanted, each.T).scatter_(1, own_places, operands.floor)
        )
    return Block(rows, measures)
