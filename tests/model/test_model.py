import json
import pickle
from dataclasses import dataclass

import pytest
import torch

import peerage
from peerage import PeerageError
from peerage.methods.base import Method, Prediction
from tests.samples import ratings_of

PROFILES = {1: {"x": 5, "y": 4, "z": 5}, 2: {"x": 2, "y": 1}, "007": {"x": 3, "y": 1, "z": 4}}


@pytest.fixture
def model():
    return peerage.KNN().fit(ratings_of(PROFILES))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_ids_are_compared_as_text(model):
    answers = model.predict([1, "1", 1.0, 7, "007"], "z")
    assert answers["user"].tolist() == [1, 1, 1, "7", "007"]
    assert answers["source"].tolist() == [*["method"] * 3, "fallback:unknown_user", "method"]


def test_case_unknown_ids_get_the_bias_of_the_known_side(model, caplog):
    answers = model.predict(["new", 1, "new"], ["x", "new", "new"])
    bias = peerage.Bias(device="cpu").fit(ratings_of(PROFILES)).state
    expected = bias["mean"] + torch.stack([bias["item"][0], bias["user"][1], torch.tensor(0.0)])
    assert answers["prediction"].tolist() == pytest.approx(expected.tolist())
    causes = answers["source"].str.removeprefix("fallback:").tolist()
    assert causes == ["unknown_user", "unknown_item", "unknown_user_and_item"]
    assert "3 of 3 pairs" in caplog.text


def test_no_pairs_give_no_rows(model):
    assert model.predict([], []).empty


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model: peerage.KNN(k=0), "k=0"),
        (lambda model: peerage.PGA(similarty="msd"), "unknown option 'similarty'; try similarity"),
        (lambda model: peerage.KNN(device="tpu"), "device='tpu'"),
        (lambda model: peerage.KNN().predict(1, 1), "not fitted"),
        (lambda model: peerage.KNN().fit("ratings.csv"), "read_ratings"),
        (lambda model: model.predict([1, 2], ["x"]), "2 users but 1 items"),
        (lambda model: peerage.KNN(memory_gb=1e-9).fit(model.ratings).predict(1, "x"), "memory_gb"),
    ],
)
def test_misuse_gets_a_clear_error(model, misuse, message):
    with pytest.raises(PeerageError, match=message):
        misuse(model)


def test_a_model_can_be_sent_to_another_process(model):
    assert pickle.loads(pickle.dumps(model)).predict(2, "z").equals(model.predict(2, "z"))


@pytest.mark.parametrize(
    "part", ["model.json", "ratings.json", "ratings.safetensors", "state.json"]
)
@pytest.mark.parametrize("damage", ["cut", "missing"])
def test_case_a_damaged_model_is_refused(saved, part, damage):
    (saved / part).write_bytes((saved / part).read_bytes()[:-1])
    if damage == "missing":
        (saved / part).unlink()
    with pytest.raises(PeerageError, match=r"damaged|not a saved model"):
        peerage.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "upgrade peerage"), ({"method": "os.system"}, "not part of this peerage")],
)
def test_case_a_model_from_elsewhere_is_refused(saved, change, message):
    manifest = saved / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(PeerageError, match=message):
        peerage.load(saved)


def test_saving_replaces_a_model_and_nothing_else(model, saved):
    peerage.Bias().fit(model.ratings).save(saved)
    assert isinstance(peerage.load(saved), peerage.Bias)
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(PeerageError, match="not overwritten"):
        model.save(saved)
    assert (saved / "notes.txt").read_text() == "mine"


@dataclass
class Constant:
    value: torch.Tensor

    def predict(self, users, items):
        return Prediction(self.value.expand(len(users)), users >= 0)


class Quantile(Method):
    q: float = 0.5

    def fit(self, train, runtime):
        return {"value": train.values.quantile(self.q)}

    def predictor(self, train, state, runtime):
        return Constant(state["value"])


def test_a_method_from_outside_the_package_saves_and_loads(tmp_path):
    peerage.Model(Quantile(q=1)).fit(ratings_of(PROFILES)).save(tmp_path / "model")
    assert peerage.load(tmp_path / "model", method=Quantile).predict(2, "z")["prediction"][0] == 5
