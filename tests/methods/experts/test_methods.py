import numpy as np
import pytest
import torch

import peerage
from peerage.data.splits import KFold
from peerage.evaluation.protocol import evaluate
from peerage.methods.experts.pairs import Expertise
from tests import oracles
from tests.methods.experts.test_measures import all_pairs
from tests.samples import every_pair, profiles_of, random_profiles, ratings_of

GROUP_METHODS = ["SU", "CE", "SCE", "Heavy", "PE"]


def group_of(model, user):
    return model.experts(user)["expert"].tolist()


@pytest.mark.parametrize("method", GROUP_METHODS)
def test_predictions_are_the_groups_weighted_vote(method):
    profiles = random_profiles(0)
    model = getattr(peerage, method)(k=4).fit(ratings_of(profiles))
    weights = {
        user: {other: oracles.pearson(own, profiles[other]) for other in group_of(model, user)}
        for user, own in profiles.items()
    }
    pairs = every_pair(profiles)
    expected = [
        oracles.weighted_prediction(profiles, user, item, weights[user], (1, 5))
        for user, item in zip(*pairs, strict=True)
    ]
    np.testing.assert_allclose(model.predict(*pairs)["prediction"], expected, atol=1e-5)


def test_each_baseline_picks_its_own_group(demo):
    profiles, user = profiles_of(demo), "7"
    measures = Expertise(demo, peerage.SU(device="cpu").runtime).own[:, :3]
    scaled = (measures - measures.amin(0)) / (measures.amax(0) - measures.amin(0))
    merit = dict(zip(demo.user_ids, scaled.norm(dim=1).tolist(), strict=True))

    def best(score, count, among=profiles):
        return sorted(sorted(set(among) - {user}), key=lambda other: -score(other))[:count]

    def similarity(other):
        return oracles.pearson(profiles[user], profiles[other])

    expected = {
        "SU": best(similarity, 5),
        "Heavy": best(lambda other: len(profiles[other]), 5),
        "CE": best(merit.get, 5),
        "SCE": best(similarity, 5, among=sorted(merit, key=merit.get)[-21:]),
    }
    assert {m: group_of(getattr(peerage, m)(k=5).fit(demo), user) for m in expected} == expected


def test_pe_groups_come_from_the_svm_alone(demo):
    model = peerage.PE(k=10, swaps=100, device="cpu").fit(demo)
    pairs, weights = all_pairs(demo), torch.tensor(model.svm_weights().tolist())
    scores = (pairs.expertise.standardization()(pairs.features()) @ weights)[0]
    best = scores.masked_fill(pairs.shared[0] == 0, -torch.inf).topk(10).indices
    experts = model.experts(demo.user_ids[0])
    assert experts["expert"].tolist() == demo.user_ids[best.tolist()].tolist()
    np.testing.assert_allclose(experts[model.svm_weights().index], pairs.features()[0, best])


def test_without_timestamps_pe_says_what_it_leaves_out(caplog):
    model = peerage.PE(swaps=10).fit(ratings_of(random_profiles(1)))
    assert "early-adopter" in caplog.text and len(model.svm_weights()) == 6


@pytest.mark.parametrize("method", GROUP_METHODS)
def test_case_with_fewer_users_than_k_all_the_others_serve(method):
    profiles = random_profiles(2, users=8, items=30, density=0.9)
    model = getattr(peerage, method)(k=1000).fit(ratings_of(profiles))
    assert set(group_of(model, "u3")) == set(profiles) - {"u3"}


def test_pe_beats_the_baselines_on_ml100k(real_data):
    fold = next(KFold().cut(peerage.load_dataset("ml100k")))
    mae = {name: evaluate(getattr(peerage, name)(), [fold]).means["mae"] for name in GROUP_METHODS}
    assert mae["PE"] == min(mae.values()) and mae["PE"] < 0.89 * mae["SU"]
