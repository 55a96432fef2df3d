"""Train the network on most examples. Some others set its weight, and the rest its intervals."""

import math

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.methods.learned.examples import OutOfFold, sampled_pairs
from peerage.methods.learned.features import PairFeatures
from peerage.methods.learned.network import ResidualNetwork, residual_loss
from peerage.methods.learned.predictor import network_outputs
from peerage.methods.learned.settings import LearnedSettings
from peerage.methods.learned.state import Calibration
from peerage.training.network import TrainingConfig

# Of every eight examples, one validates and one calibrates, having chosen nothing.
STEPS_PER_EPOCH, EVERY = 48, 8
SMALLEST_BATCH, LARGEST_BATCH, WEIGHT_DECAY = 256, 1024, 0.01


def train_and_calibrate(
    network: ResidualNetwork,
    held: OutOfFold,
    scale: tuple[float, float],
    settings: LearnedSettings,
    runtime: Runtime,
    key: str,
) -> Calibration:
    from peerage.training.loop import train_network

    examples, baseline = held.examples, held.baseline
    power = 2 if settings.objective == "squared" else 1
    rows = torch.arange(len(baseline), device=baseline.device)
    train, validation = examples.take(rows[rows % EVERY > 1]), examples.take(rows[::EVERY])
    size = min(max(math.ceil(len(train.targets) / STEPS_PER_EPOCH), SMALLEST_BATCH), LARGEST_BATCH)
    loss = residual_loss(power, network.std)
    config = TrainingConfig(settings.epochs, size, settings.learning_rate, WEIGHT_DECAY, loss=loss)
    losses = train_network(network, train, validation, config, runtime, key)
    with torch.no_grad():
        values = network(*validation.inputs)[:, 0]

    def errors(predictions: Tensor) -> Tensor:
        return (predictions.clamp(*scale) - validation.targets).abs()

    start = validation.inputs[0]
    network.share.fill_(weight_of_gain(errors(start) ** power - errors(values) ** power))
    values = torch.lerp(start, values, network.share)
    weight = weight_of_gain(errors(baseline[::EVERY]) ** power - errors(values) ** power)
    inputs, ratings = examples.take(rows[1::EVERY])
    with torch.no_grad():
        values, sizes = network(*inputs).T
    predictions = torch.lerp(baseline[1::EVERY], values, weight).clamp(*scale)
    ratio = conformal_quantile((predictions - ratings).abs() / sizes, settings.coverage)
    with torch.no_grad():
        margin = ratio * network(*held.in_sample)[:, 1].mean().item()
    return {"network_weight": weight, "mean_margin": margin, "training": losses}


def margin_ratio(network: ResidualNetwork, features: PairFeatures, mean_margin: float) -> float:
    """What turns the expected sizes of errors into margins that are as wide, on average, as this.

    A fit with more ratings than the inner folds had makes the network expect too small errors.
    """
    outputs = network_outputs(network, features, *sampled_pairs(features))
    return mean_margin / outputs[:, 1].mean().item()


def weight_of_gain(gains: Tensor) -> float:
    """0 if the mean gain is under one standard error, 1 if it is over two, and linear between."""
    return (gains.double().sum() / gains.double().norm() - 1).nan_to_num().clamp(0, 1).item()


def conformal_quantile(values: Tensor, share: float) -> float:
    """A new value is no larger than this, with at least the chance `share`."""
    return values.sort().values[min(math.ceil(share * (len(values) + 1)), len(values)) - 1].item()
