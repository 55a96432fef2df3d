import numpy as np
import pandas as pd
import pytest

import peerage
from peerage.data.datasets.synthetic import long_tailed
from tests import oracles
from tests.samples import every_pair, flipped, random_profiles, ratings_of


def predictions(model, profiles, **options):
    fitted = model.fit(ratings_of(profiles, **options))
    return fitted.predict(*every_pair(profiles))["prediction"].to_numpy()


@pytest.mark.parametrize("item_based", [False, True])
@pytest.mark.parametrize("jaccard", [False, True])
@pytest.mark.parametrize("name", oracles.SIMILARITIES)
@pytest.mark.parametrize("seed", range(2))
def test_every_prediction_matches_a_plain_loop(seed, name, jaccard, item_based):
    profiles = random_profiles(seed)

    def similarity(a, b):
        # Whether two products tie is decided in float32.
        factors = oracles.SIMILARITIES[name](a, b, 4), oracles.jaccard(a, b) if jaccard else 1
        return np.float32(factors).prod().item()

    rows = flipped(profiles) if item_based else profiles
    expected = [
        oracles.knn(rows, *(pair[::-1] if item_based else pair), 3, similarity, (1, 5))
        for pair in zip(*every_pair(profiles), strict=True)
    ]
    model = peerage.KNN(k=3, similarity=name, jaccard=jaccard, item_based=item_based)
    np.testing.assert_allclose(predictions(model, profiles), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["pearson", "cosine"])
def test_mae_matches_surprise_on_ml100k(real_data, name):
    import surprise

    columns = ["user", "item", "rating", "timestamp"]
    train, test = (
        pd.read_csv(real_data / "ml-100k" / file, sep="\t", names=columns)[columns[:3]]
        for file in ("u1.base", "u1.test")
    )
    test = test[test["item"].isin(train["item"])]
    peer = surprise.KNNWithMeans(k=30, sim_options={"name": name}, verbose=False)
    peer.fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
    expected = surprise.accuracy.mae(peer.test(test.itertuples(index=False)), verbose=False)
    ours = peerage.KNN(k=30, similarity=name).fit(train).predict(test["user"], test["item"])
    mae = np.abs(ours["prediction"].to_numpy() - test["rating"]).mean()
    assert mae == pytest.approx(expected, abs=0.001)


def test_case_zero_counts_as_a_rating():
    profiles = {"a": {"x": 0}, "b": {"x": 1, "y": 0}}
    assert predictions(peerage.KNN(similarity="cosine"), profiles).tolist() == [0, 0, 0.5, 0.5]


@pytest.mark.parametrize("method", ["KNN", "PGA"])
def test_case_raising_every_rating_raises_pearson_predictions(method):
    profiles = random_profiles(3, users=60, levels=np.arange(-1000, 1001) / 100)
    raised = {user: {i: r + 11 for i, r in rated.items()} for user, rated in profiles.items()}
    model = getattr(peerage, method)(k=5)
    before = predictions(model, profiles, scale=(-10, 10))
    np.testing.assert_allclose(predictions(model, raised, scale=(1, 21)), before + 11, atol=1e-4)


@pytest.mark.parametrize("method", ["KNN", "WGA"])
@pytest.mark.parametrize("name", oracles.SIMILARITIES)
def test_case_users_who_share_no_item_are_never_neighbours(method, name):
    ratings = ratings_of({"a": {"x": 1, "y": 3}, "b": {"z": 5, "w": 1}})
    answer = getattr(peerage, method)(similarity=name).fit(ratings).predict("a", "z").iloc[0]
    assert (answer["prediction"], answer["source"]) == (2, "fallback:no_neighbors")


@pytest.mark.parametrize("method", ["KNN", "PGA"])
def test_case_k_beyond_the_users_is_all_the_others(method):
    profiles = random_profiles(4, users=20, density=0.8)
    many, all_others = (predictions(getattr(peerage, method)(k=k), profiles) for k in (1000, 19))
    np.testing.assert_allclose(many, all_others, atol=1e-6)


@pytest.mark.parametrize("shape", [(300, 200, 6000), (3000, 2000, 12_000)], ids=["dense", "sparse"])
def test_item_neighbours_of_a_profile_are_those_of_a_user_with_its_ratings(shape):
    ratings = long_tailed(*shape)
    model, rows = peerage.KNN(item_based=True).fit(ratings), ratings.to_frame()
    items = ratings.item_ids[ratings.counts[1].topk(20).indices.tolist()]
    for user in ratings.user_ids[100:105]:
        profile = rows[rows["user"] == user].set_index("item")["rating"].to_dict()
        known, new = (
            model.recommend(**who, n=20, candidates=items, order="rating")
            for who in ({"users": user}, {"profile": profile})
        )
        np.testing.assert_allclose(new["score"], known["score"], atol=1e-5)
