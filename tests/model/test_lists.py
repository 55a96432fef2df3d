import subprocess
import sys
import textwrap
from math import log2
from statistics import mean

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage import PeerageError
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate
from tests import oracles
from tests.samples import flipped, frame_of, profiles_of, random_profiles, ratings_of


def ease(ratings):
    """Steck's closed form, for every user and item."""
    rated = np.zeros((ratings.n_users, ratings.n_items))
    rated[ratings.users, ratings.items] = 1
    inverse = np.linalg.inv(rated.T @ rated + len(ratings) ** 0.5 * np.eye(ratings.n_items))
    weights = np.eye(ratings.n_items) - inverse / inverse.diagonal()
    return rated, weights


def chances(ratings, **settings):
    ranker = peerage.EASE(**settings, device="cpu").fit(ratings).fitted.ranker().ranker
    return ranker.scores(ratings.by_user).numpy()


def test_ease_is_stecks_closed_form(demo):
    rated, weights = ease(demo)
    np.testing.assert_allclose(chances(demo), rated @ weights, atol=1e-5)


def test_past_its_exact_items_ease_stays_close(demo):
    rated, weights = ease(demo)
    tail = (rated == 0) & (demo.counts[1].numpy() <= demo.counts[1].kthvalue(30).values.item())
    approximate, exact = chances(demo, exact_items=120), rated @ weights
    for cells in (rated == 0, tail):
        assert np.corrcoef(approximate[cells], exact[cells])[0, 1] > 0.9


def test_the_default_order_joins_the_rankers_score_and_the_like_probability(demo):
    model, (rated, weights) = peerage.KNN().fit(demo), ease(demo)
    user = demo.user_ids[0]
    predicted = model.predict(user, demo.item_ids)["prediction"].to_numpy()
    chance = (rated @ weights)[0].clip(0) + 1e-3 * rated.mean(axis=0)
    scores = chance * (1 - rated[0]) / (1 + np.exp(-2 * (predicted - 3.5)))
    best, top = (-scores).argsort()[:5], model.recommend(user, n=5)
    assert top["item"].tolist() == demo.item_ids[best].tolist()
    np.testing.assert_allclose(top["score"], scores[best], atol=1e-5)
    by_rating = model.recommend(user, n=5, order="rating")["prediction"]
    np.testing.assert_allclose(by_rating, np.sort(predicted[rated[0] == 0])[:-6:-1], atol=1e-5)


def test_because_gives_each_liked_items_share(demo):
    (rated, weights), model = ease(demo), peerage.Bias().fit(demo)
    item = model.recommend(demo.user_ids[0], n=1)["item"][0]
    shares = pd.Series(rated[0] * weights[:, demo.item_ids.get_loc(item)], demo.item_ids)
    shares = shares[[item for item, rating in profiles_of(demo)["1"].items() if rating >= 4]]
    reasons = model.because(demo.user_ids[0], item, n=3).set_index("item")["contribution"]
    assert reasons.to_dict() == pytest.approx(shares.nlargest(3).to_dict(), abs=1e-5)
    assert model.because("nobody", item).empty


@pytest.mark.parametrize("order", ["joined", "rating"])
def test_case_a_list_holds_n_unseen_items_or_all_that_there_are(order):
    everything = {f"i{item}": item % 5 + 1 for item in range(15)}
    few, most = (dict(list(everything.items())[:count]) for count in (3, 12))
    model = peerage.KNN().fit(ratings_of({"all": everything, "few": few, "most": most}))
    lists = model.recommend(n=10, order=order)
    assert lists.groupby("user").size().to_dict() == {"few": 10, "most": 3}
    assert lists.merge(model.ratings.to_frame()).empty
    assert len(model.recommend("all", n=99, allow_rated=True, order=order)) == 15


def test_candidates_bound_the_list(demo, caplog):
    model = peerage.KNN().fit(demo)
    unseen = sorted(set(demo.item_ids) - set(profiles_of(demo)["1"]))[:3]
    seen = next(iter(profiles_of(demo)["1"]))
    assert sorted(model.recommend(1, candidates=[*unseen, seen, "?"])["item"]) == unseen
    assert "1 unknown candidate" in caplog.text
    with pytest.raises(PeerageError, match="none of the candidates"):
        model.recommend(1, candidates=["?"])


def test_case_an_unknown_user_gets_popular_items_that_are_liked():
    crowd = {user: {"loved": 5, "hated": 1} for user in range(9)}
    model = peerage.KNN().fit(ratings_of(crowd | {"x": {"hated": 1, "obscure": 5}}))
    top = model.recommend("new")
    assert top["item"].tolist() == ["loved", "obscure", "hated"]
    assert set(top["source"]) == {"fallback:unknown_user"}
    assert model.recommend(profile={"?": 5})["item"].equals(top["item"])


@pytest.mark.parametrize("method", ["Bias", "KNN", "WGA", "MF", "PE", "Learned"])
def test_a_profile_is_answered_much_as_a_user_with_its_ratings(method, demo):
    profile, frame = profiles_of(demo)["5"], demo.to_frame()
    others = getattr(peerage, method)().fit(frame[frame["user"] != "5"])
    folded = others.recommend(profile=profile, n=60)
    fitted = getattr(peerage, method)().fit(frame).predict("5", folded["item"])["prediction"]
    assert np.corrcoef(folded["prediction"], fitted)[0, 1] > 0.9
    assert np.abs(folded["prediction"] - fitted).mean() < (1e-6 if method == "KNN" else 0.15)


def test_a_method_that_cannot_take_a_profile_says_that_bias_answers(demo, quick_settings, caplog):
    answer = peerage.BertHoRS(**quick_settings["bert_hors"]).fit(demo).recommend(profile={1: 5})
    expected = peerage.Bias().fit(demo).recommend(profile={1: 5}).assign(source="fallback:bias")
    pd.testing.assert_frame_equal(answer, expected)
    assert "bias answers" in caplog.text


def test_an_explanation_names_the_plain_loops_neighbours():
    profiles = random_profiles(0, density=0.6)
    parts = peerage.KNN(k=3).fit(ratings_of(profiles)).explain("u1", "i2", full=True)
    votes = parts[parts["part"] == "neighbor"].set_index("id")
    expected = oracles.nearest(profiles, "u1", "i2", 3, oracles.pearson)
    assert votes["weight"].to_dict() == pytest.approx(expected) and len(expected) == 3
    assert votes["rating"].to_dict() == {other: profiles[other]["i2"] for other in expected}


@pytest.mark.parametrize("kind", ["user", "item"])
def test_similar_matches_a_plain_loop(kind):
    profiles = random_profiles(1)
    rows = profiles if kind == "user" else flipped(profiles)
    similar = getattr(peerage.Bias().fit(ratings_of(profiles)), f"similar_{kind}s")
    for own, found in similar(n=3).groupby(kind):
        scores = {
            other: oracles.jaccard(rows[own], b) * (1 + oracles.pearson(rows[own], b)) / 2 * weight
            for other, b in rows.items()
            if other != own and (n := len(rows[own].keys() & b)) and (weight := n**2 / (n**2 + 100))
        }
        assert found["score"].tolist() == pytest.approx(sorted(scores.values())[:-4:-1])
        assert found["score"].tolist() == pytest.approx([scores[o] for o in found["similar"]])
        assert similar(own, n=3)["similar"].tolist() == found["similar"].tolist()
    with pytest.raises(PeerageError, match="no ratings for"):
        similar("?")


@pytest.mark.parametrize(
    ("prefix", "lister"),
    [("", peerage.KNN), ("popular_", peerage.Popular), ("ranker_", peerage.EASE)],
)
def test_ranking_metrics_match_a_plain_loop(prefix, lister):
    profiles = random_profiles(2, users=40, items=30)
    ((_, test),) = folds = list(Holdout().cut(ratings_of(profiles | {"lone": {"z": 5}})))
    model = peerage.KNN()
    scores = evaluate(model, folds, ranking=True).means
    frame = frame_of(profiles_of(test))
    liked = frame[frame["rating"] >= 4].groupby("user")["item"].agg(set)
    lists = lister().fit(model.ratings).recommend(liked.index)
    hits = {u: rows["rank"][rows["item"].isin(liked[u])] for u, rows in lists.groupby("user")}

    def gain(ranks):
        return sum(1 / log2(rank + 1) for rank in ranks)

    expected = {
        "ndcg": mean(gain(h) / gain(range(1, min(len(liked[u]), 10) + 1)) for u, h in hits.items()),
        "precision": mean(len(h) / 10 for h in hits.values()),
        "recall": mean(len(h) / len(liked[u]) for u, h in hits.items()),
        "coverage": lists["item"].nunique() / (model.ratings.counts[1] > 0).sum().item(),
    }
    assert {name: scores[f"{prefix}{name}_at_10"] for name in expected} == pytest.approx(expected)


def test_lists_are_good_on_ml100k(real_data):
    folds = Holdout().cut(peerage.load_dataset("ml100k"))
    scores = evaluate(peerage.PGA(), folds, ranking=True).means
    assert scores["ndcg_at_10"] > max(0.37, scores["ranker_ndcg_at_10"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize(
    ("users", "items", "listed"), [(20_000, 300, 20_000), (20_000, 100_000, 1000)]
)
def test_case_many_users_or_items_stay_within_a_small_budget(users, items, listed):
    """A users x users or items x items matrix would take 1.6 GB at least."""
    code = f"""
        import re, numpy as np, pandas as pd, peerage
        def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        random, rows = np.random.default_rng(0), max({4 * users}, {2 * items})
        pairs = {{"user": np.arange(rows) % {users}, "item": random.permutation(rows) % {items}}}
        ratings = peerage.Ratings.from_frame(pd.DataFrame(pairs).assign(rating=np.arange(rows) % 7))
        model = peerage.KNN(memory_gb=0.2, device="cpu")
        before = peak()
        assert len(model.fit(ratings).recommend(range({listed}), n=2)) == 2 * {listed}
        print((peak() - before) / 2**20)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) < 0.3  # The budget, and the ratings' own copies.


def test_a_sparse_matrix_is_read_with_its_stored_zeros():
    from scipy.sparse import coo_array

    matrix = coo_array(([0.0, 4, 2], ([0, 0, 2], [1, 0, 1])), shape=(3, 2)).tocsr()
    named = peerage.Ratings.from_sparse(matrix, list("abc"), ["x", "y"])
    assert profiles_of(named) == {"a": {"x": 4, "y": 0}, "c": {"y": 2}}
    assert peerage.Bias().fit(matrix).ratings.values.equal(torch.tensor([4.0, 0, 2]))
