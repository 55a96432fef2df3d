from dataclasses import replace
from pathlib import PureWindowsPath

import pandas as pd
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

import peerage
from peerage import PeerageError
from peerage.text.encoder import Encoder
from peerage.text.items import item_sentiment, metadata_embeddings
from tests.samples import ratings_of

REVIEWS = pd.DataFrame(
    {
        "item": ["x", "x", "x", "y"],
        "text": ["A wonderful film.", "Dull, clumsy and far too long.", "A joy.", "A waste."],
        "fresh": ["Fresh", "Rotten", "", "Rotten"],
    }
)
RATINGS = peerage.with_reviews(ratings_of({"a": {"x": 1, "y": 2, "z": 3}}), REVIEWS)


@pytest.fixture
def passes(monkeypatch, tmp_path):
    """An empty cache, and the texts that reach any encoder."""
    monkeypatch.setenv("PEERAGE_CACHE", str(tmp_path))
    seen, forward = [], Encoder.forward
    monkeypatch.setattr(
        Encoder, "forward", lambda e, texts: seen.extend(texts) or forward(e, texts)
    )
    return seen


def test_sentiment_is_the_mean_chance_that_a_pipeline_gives(tiny_bert, caplog):
    answers = pipeline("text-classification", tiny_bert, top_k=None, device="cpu")(
        list(REVIEWS["text"])
    )
    a, b, c, d = (next(e["score"] for e in row if e["label"] == "LABEL_1") for row in answers)
    scores, agreement = item_sentiment(RATINGS, tiny_bert, 20, "cpu")
    assert scores.tolist() == pytest.approx([(a + b + c) / 3, d, 0.5], abs=1e-5)
    assert agreement == pytest.approx(((a > 0.5) + (b <= 0.5) + (d <= 0.5)) / 3)
    assert "1 of 3 items have no review, and get a sentiment of 0.5" in caplog.text


def test_reviews_are_capped_and_scored_once_for_each_model(tiny_bert, other_bert, passes):
    item_sentiment(RATINGS, tiny_bert, 1, "cpu")
    assert len(passes) == 2
    first = item_sentiment(RATINGS, tiny_bert, 5, "cpu").scores
    assert sorted(passes) == sorted(REVIEWS["text"])
    assert item_sentiment(RATINGS, tiny_bert, 5, "cpu").scores.equal(first) and len(passes) == 4
    assert not item_sentiment(RATINGS, other_bert, 5, "cpu").scores.equal(first)


def test_embeddings_are_centred_means_of_tokens(tiny_bert, caplog):
    table = pd.DataFrame(
        {"item": ["x", "y"], "title": ["Wild River", "Last"], "genre": ["Drama", ""]}
    )
    model, tokenizer = (
        AutoModel.from_pretrained(tiny_bert),
        AutoTokenizer.from_pretrained(tiny_bert),
    )
    x, y = (
        torch.nn.functional.normalize(model(**tokenizer(line, return_tensors="pt"))[0].mean(1))[0]
        for line in ("Wild River; Drama", "Last")
    )
    embeddings = metadata_embeddings(peerage.with_items(RATINGS, table), tiny_bert, "cpu")
    torch.testing.assert_close(embeddings, torch.stack([x - y, y - x, 0 * x]) / 2)
    assert "1 of 3 items have no metadata" in caplog.text


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("BertMore", {"use": ["sentiment"]}, "needs reviews: set dataset.reviews"),
        ("BertMore", {"use": ["metadata"]}, "needs item metadata: set dataset.items"),
        ("BertCF", {}, "dataset.items"),
        ("BertHoRS", {}, "dataset.reviews"),
    ],
)
def test_missing_side_data_is_named(method, settings, message):
    with pytest.raises(PeerageError, match=message):
        getattr(peerage, method)(**settings).fit(replace(RATINGS, reviews=None))


def test_a_model_that_cannot_be_loaded_says_what_to_supply(demo, tmp_path):
    with pytest.raises(PeerageError, match=r"could not be loaded.*method.encoder to a folder"):
        peerage.BertCF(encoder=str(tmp_path / "missing")).fit(demo)


def test_an_untrained_classifier_is_refused(tiny_bert, tmp_path):
    for kind in (AutoModel, AutoTokenizer):
        kind.from_pretrained(tiny_bert).save_pretrained(tmp_path)
    with pytest.raises(PeerageError, match="no trained classifier"):
        item_sentiment(RATINGS, str(tmp_path), 5, "cpu")


@pytest.mark.parametrize("kept", [0.1, 0.7])
def test_case_a_cut_text_cache_is_made_again(tiny_bert, passes, tmp_path, kept):
    whole = item_sentiment(RATINGS, tiny_bert, 5, "cpu").scores
    (cache,) = tmp_path.rglob("*.sqlite")
    cache.write_bytes(cache.read_bytes()[: int(kept * cache.stat().st_size)])
    assert item_sentiment(RATINGS, tiny_bert, 5, "cpu").scores.equal(whole)


def test_case_sentiment_is_scored_by_the_labels_names(tiny_bert, tmp_path):
    labels = dict(enumerate(["Neutral", "Positive", "Negative"]))
    AutoModelForSequenceClassification.from_pretrained(
        tiny_bert, id2label=labels, ignore_mismatched_sizes=True
    ).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(tmp_path)
    (answer,) = pipeline("text-classification", str(tmp_path), top_k=None, device="cpu")(
        ["A waste."]
    )
    chances = {each["label"]: each["score"] for each in answer}
    score = item_sentiment(RATINGS, str(tmp_path), 5, "cpu").scores[1].item()
    assert score == pytest.approx(chances["Positive"] + chances["Neutral"] / 2, abs=1e-5)


def test_case_a_hub_name_keeps_its_slash_on_windows(monkeypatch):
    class WindowsName(PureWindowsPath):
        def is_dir(self):
            return False

    def missing(name, **_):
        raise OSError(f"asked for {name}")

    monkeypatch.setattr("peerage.text.encoder.as_path", WindowsName)
    monkeypatch.setattr(AutoModel, "from_pretrained", missing)
    with pytest.raises(PeerageError, match="asked for org/model"):
        Encoder.fetch("org/model", "encoder")
