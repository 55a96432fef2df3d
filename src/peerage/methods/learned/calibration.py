"""Train the network on most examples. The rest set its weight, and the intervals' width."""

import math

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.methods.learned.network import ResidualNetwork, residual_loss
from peerage.methods.learned.state import Calibration
from peerage.training.network import Examples, TrainingConfig

STEPS_PER_EPOCH, VALIDATION_EVERY = 48, 7
SMALLEST_BATCH, LARGEST_BATCH, WEIGHT_DECAY = 256, 1024, 0.01


def train_and_calibrate(
    network: ResidualNetwork,
    examples: Examples,
    baseline: Tensor,
    scale: tuple[float, float],
    power: int,
    coverage: float,
    epochs: int,
    learning_rate: float,
    runtime: Runtime,
    key: str,
) -> Calibration:
    """`baseline` (N,) has the predictions of `bias`. The loss is the error raised to `power`."""
    from peerage.training.loop import train_network

    rows = torch.arange(len(baseline), device=baseline.device)
    train = examples.take(rows[rows % VALIDATION_EVERY > 0])
    validation, baseline = examples.take(rows[::VALIDATION_EVERY]), baseline[::VALIDATION_EVERY]
    size = min(max(math.ceil(len(train.targets) / STEPS_PER_EPOCH), SMALLEST_BATCH), LARGEST_BATCH)
    loss = residual_loss(power, network.std)
    config = TrainingConfig(epochs, size, learning_rate, WEIGHT_DECAY, loss=loss)
    losses = train_network(network, train, validation, config, runtime, key)
    with torch.no_grad():
        values, sizes = network(*validation.inputs).T

    def errors(predictions: Tensor) -> Tensor:
        return (predictions.clamp(*scale) - validation.targets).abs()

    start = validation.inputs[0]
    network.share.fill_(weight_of_gain(errors(start) ** power - errors(values) ** power))
    values = torch.lerp(start, values, network.share)
    weight = weight_of_gain(errors(baseline) ** power - errors(values) ** power)
    ratio = conformal_quantile(errors(torch.lerp(baseline, values, weight)) / sizes, coverage)
    return {"network_weight": weight, "margin_ratio": ratio, "training": losses}


def weight_of_gain(gains: Tensor) -> float:
    """0 if the mean gain is under one standard error, 1 if it is over two, and linear between."""
    return (gains.double().sum() / gains.double().norm() - 1).nan_to_num().clamp(0, 1).item()


def conformal_quantile(values: Tensor, share: float) -> float:
    """A new value is no larger than this, with at least the chance `share`."""
    return values.sort().values[min(math.ceil(share * (len(values) + 1)), len(values)) - 1].item()
