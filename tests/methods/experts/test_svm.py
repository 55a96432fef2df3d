import pytest
import torch
from sklearn.svm import SVC

from peerage.methods.experts.svm import LinearSVM, fit_svm, svm_objective


def rare_positives(seed, gap):
    generator = torch.Generator().manual_seed(seed)
    positive = torch.arange(2000) < 100
    mixing = torch.eye(7) + 0.3 * torch.randn(7, 7, generator=generator)
    return (torch.randn(2000, 7, generator=generator) + gap * positive[:, None]) @ mixing, positive


@pytest.mark.parametrize("gap", [0.2, 1.0])
@pytest.mark.parametrize(("cost_positive", "cost_negative"), [(19, 1), (1, 1), (0.1, 0.002)])
def test_the_objective_is_within_1_percent_of_scikit_learn(gap, cost_positive, cost_negative):
    features, positive = rare_positives(0, gap)
    peer = SVC(kernel="linear", class_weight={1: cost_positive, 0: cost_negative})
    peer.fit(features, positive.long())
    theirs = LinearSVM(
        torch.tensor(peer.coef_[0]).float(), torch.tensor(peer.intercept_[0]).float()
    )
    problem = features, positive, torch.tensor(cost_positive), torch.tensor(cost_negative)
    assert svm_objective(fit_svm(*problem), *problem) < 1.01 * svm_objective(theirs, *problem)


def test_batched_costs_give_the_single_machines():
    features, positive = rare_positives(1, 0.5)
    costs = torch.tensor([[5.0, 0.1], [0.2, 0.3]])
    singly = [fit_svm(features, positive, *pair).weights for pair in costs]
    torch.testing.assert_close(fit_svm(features, positive, *costs.T).weights, torch.stack(singly))


def test_gradients_pass_through_the_solution():
    features, positive = (part[90:110] for part in rare_positives(2, 0.5))
    features, cost = features.double().requires_grad_(), torch.tensor(0.1).double()
    assert torch.autograd.gradcheck(
        lambda x: fit_svm(x, positive, cost, cost, steps=3).weights, features
    )
