import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from peerage.core.runtime import Runtime
from peerage.neighbors import comparison as choosing
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.similarity import SIMILARITIES, jaccard, scaled_rows
from tests import oracles
from tests.samples import random_profiles, ratings_of

MEASURES = {**SIMILARITIES, "jaccard": jaccard}


def similarity_matrix(profiles, name, memory_gb=None, rows=None, **reading):
    ratings = ratings_of(profiles, **reading)
    prepared = scaled_rows(name, ratings.by_user, ratings.scale)
    comparison = Comparison(prepared, lambda sums: [MEASURES[name](sums)])
    rows = torch.arange(ratings.n_users) if rows is None else rows
    blocks = comparison.blocks(rows, Runtime(device="cpu", memory_gb=memory_gb), "test")
    return torch.cat([block.measures[0][:, : ratings.n_users].clone() for block in blocks])


@pytest.mark.parametrize("name", MEASURES)
@given(
    seed=st.integers(0, 999),
    levels=st.sampled_from(
        [(1, 2, 3, 4, 5), (-9.95, -0.29, 0, 0.1, 7.33), (0.5, 1, 4.5), (0, 900)]
    ),
)
def test_every_measure_matches_its_definition(name, seed, levels):
    profiles = random_profiles(seed, users=10, levels=levels)
    values = [rating for profile in profiles.values() for rating in profile.values()]
    oracle, span = getattr(oracles, name), max(values) - min(values)
    expected = [
        [0.0 if a == b else oracle(profiles[a], profiles[b], span) for b in sorted(profiles)]
        for a in sorted(profiles)
    ]
    actual = similarity_matrix(profiles, name)
    torch.testing.assert_close(
        actual, torch.tensor(expected), atol=2e-3 if 0.1 in levels else 1e-5, rtol=0
    )


@pytest.mark.parametrize("name", MEASURES)
def test_blocks_and_mirroring_change_no_bit(name):
    profiles = random_profiles(0, users=300, items=40, levels=(-9.95, -0.29, 0, 3.17, 7.33))
    whole = similarity_matrix(profiles, name)
    some = torch.tensor([3, 150, 299])
    assert torch.equal(similarity_matrix(profiles, name, memory_gb=5e-4), whole)  # mirrored
    assert torch.equal(similarity_matrix(profiles, name, memory_gb=5e-5), whole)  # too big for that
    assert torch.equal(similarity_matrix(profiles, name, rows=some), whole[some])


@pytest.mark.parametrize("constant", [0.1, 1 / 3, 7.77, 1e5 / 7])
@pytest.mark.parametrize("count", [3, 200])
def test_constant_shared_ratings_have_no_correlation(constant, count):
    profiles = {
        "a": {**dict.fromkeys(range(count), constant), "own": -50 * constant},
        "b": {item: 1 + item % 3 for item in range(count)},
        "c": {**dict.fromkeys(range(count), 0.7 * constant), "other": 31 * constant},
    }
    scale = (-50 * constant, max(3, 31 * constant))
    assert similarity_matrix(profiles, "pearson", scale=scale).abs().max() == 0


def test_case_zero_is_a_rating_with_cosine_zero():
    assert similarity_matrix({"a": {"x": 0}, "b": {"x": 1, "y": 0}}, "cosine")[0, 1] == 0


def test_case_tenths_against_one_two_three_is_exactly_zero():
    profiles = {"a": dict.fromkeys("xyz", 0.1), "b": {"x": 1, "y": 2, "z": 3}}
    assert similarity_matrix(profiles, "pearson")[0, 1] == 0


def test_case_pearson_centres_on_the_shared_items():
    profiles = {"a": {"x": 5, "y": 3, "z": 1}, "b": {"x": 4, "y": 5}}
    assert similarity_matrix(profiles, "pearson")[0, 1] == -1


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("levels", [(1, 2, 3, 4, 5), (-9.95, -0.29, 0, 3.17, 7.33)])
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_the_way_of_summing_changes_no_bit(monkeypatch, name, levels, density):
    profiles = random_profiles(0, users=300, items=60, levels=levels, density=density)
    monkeypatch.setattr(choosing, "CO_RATING_COST", 10**9)
    tiled = similarity_matrix(profiles, name)
    assert torch.equal(similarity_matrix(profiles, name, memory_gb=2e-4), tiled)
    monkeypatch.setattr(choosing, "CO_RATING_COST", 0)
    assert torch.equal(similarity_matrix(profiles, name, memory_gb=5e-3), tiled)


def test_lossy_matrix_products_do_not_reach_the_sums():
    profiles = random_profiles(0, users=200, items=40, levels=(-9.95, 3.17, 7.33), density=0.9)
    exact = similarity_matrix(profiles, "pearson")
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(similarity_matrix(profiles, "pearson"), exact)


@given(users=st.integers(2, 700), memory_gb=st.sampled_from([2e-4, 1e-3, 3e-3, 1e-2]))
def test_any_number_of_mirrored_blocks_gives_the_unmirrored_matrix(users, memory_gb):
    profiles = random_profiles(users, users=users, items=8, density=0.6)
    mirrored = similarity_matrix(profiles, "msd", memory_gb)
    thirds = torch.arange(len(mirrored)).split(max(1, len(mirrored) // 3))
    assert torch.equal(
        mirrored, torch.cat([similarity_matrix(profiles, "msd", rows=rows) for rows in thirds])
    )
