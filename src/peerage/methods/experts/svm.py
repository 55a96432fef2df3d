"""A linear support vector machine with one cost for each class."""

from typing import NamedTuple

import torch
from torch import Tensor

# Each step aims at this share of the duality gap, and stops this far short of the boundary.
GAP_SHARE, STEP_SHARE = 0.15, 0.99
SMALLEST_GAP = 1e-7


class LinearSVM(NamedTuple):
    """Leading axes hold independent machines."""

    weights: Tensor  # (..., F)
    bias: Tensor  # (...)


def svm_objective(
    svm: LinearSVM, features: Tensor, positive: Tensor, cost_positive: Tensor, cost_negative: Tensor
) -> Tensor:
    """|w|^2 / 2 + C+ (hinge loss of the positives) + C- (that of the negatives). Differentiable.

    Features (N, F), labels (N,) bool, costs (...) -> (...).

    >>> svm, one = LinearSVM(torch.tensor([2.0]), torch.tensor(0.0)), torch.tensor(1.0)
    >>> svm_objective(svm, torch.tensor([[0.25], [0.0]]), torch.tensor([True, False]), 4 * one, one)
    tensor(5.)
    """
    decisions = svm.weights @ features.T + svm.bias[..., None]
    hinge = (1 - torch.where(positive, 1, -1) * decisions).relu()
    costs = torch.where(positive, cost_positive[..., None], cost_negative[..., None])
    return svm.weights.square().sum(dim=-1) / 2 + (costs * hinge).sum(dim=-1)


def fit_svm(
    features: Tensor,
    positive: Tensor,
    cost_positive: Tensor,
    cost_negative: Tensor,
    steps: int = 20,
) -> LinearSVM:
    """Minimise `svm_objective` for every pair of costs. (N, F), (N,), (...), (...).

    A primal-dual interior-point method: it has no step size to tune, and lopsided costs do not
    slow it. Gradients reach the features and the costs through the solution.
    """
    padded = torch.nn.functional.pad(features, (0, 1), value=1).double()  # The bias comes last.
    signed, size = torch.where(positive[:, None], padded, -padded), padded.size(1)
    outer = (signed[:, :, None] * signed[:, None, :]).flatten(1)
    costs = torch.where(positive, cost_positive[..., None], cost_negative[..., None]).double()
    penalty = torch.diag(signed.new_tensor([1.0] * (size - 1) + [0.0]))
    solution = costs.new_zeros(*costs.shape[:-1], size)
    # margin + hinge - 1 = surplus throughout. A dual runs from 0 to 1, in units of its cost.
    hinge, surplus, dual = (torch.full_like(costs, start) for start in (2, 1, 0.5))  # (..., N)
    for _ in range(steps):
        spare = 1 - dual
        gap = (dual * surplus + spare * hinge).mean(dim=-1, keepdim=True) / 2
        target = (GAP_SHARE * gap).clamp_min(SMALLEST_GAP)
        surplus_residual, hinge_residual = target / dual - surplus, target / spare - hinge
        surplus_rate, hinge_rate = surplus / dual, hinge / spare
        coupling, residual = 1 / (surplus_rate + hinge_rate), surplus_residual - hinge_residual
        hessian = penalty + ((costs * coupling) @ outer).unflatten(-1, (size, size))
        gradient = (costs * (dual + coupling * residual)) @ signed - solution @ penalty
        step = torch.linalg.solve_ex(hessian, gradient)[0]
        dual_step = coupling * (residual - step @ signed.T)
        surplus_step = surplus_residual - surplus_rate * dual_step
        hinge_step = hinge_residual + hinge_rate * dual_step
        changes = [dual_step / dual, -dual_step / spare, surplus_step / surplus, hinge_step / hinge]
        steepest = -torch.stack([each.amin(dim=-1, keepdim=True) for each in changes]).amin(dim=0)
        length = STEP_SHARE / steepest.clamp_min(STEP_SHARE)
        solution, dual = solution + length * step, dual + length * dual_step
        surplus, hinge = surplus + length * surplus_step, hinge + length * hinge_step
    solution = solution.to(features.dtype)
    return LinearSVM(solution[..., :-1], solution[..., -1])
