import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.data.datasets.demo import demo
from peerage.methods.bert.networks import by_length
from peerage.methods.bert.sentences import MeanRatings, Sentences, means_out_of_fold
from peerage.text import encoder
from peerage.text.encoder import Encoder
from peerage.training.network import Examples
from tests import oracles
from tests.samples import every_pair, flipped, profiles_of

SMALL = demo(n_users=30, n_items=20)


@pytest.fixture
def sentences_read(monkeypatch):
    """The sentences that the encoder trains on, in order."""
    seen, forward = [], Encoder.forward

    def spy(encoder, texts):
        seen.extend(texts if encoder.training else [])
        return forward(encoder, texts)

    monkeypatch.setattr(Encoder, "forward", spy)
    return seen


def in_sentences(tiny_bert, **settings):
    models = {"encoder": tiny_bert, "sentiment_model": tiny_bert}
    return peerage.BertMore(**{"numbers": "sentence", "epochs": 1, **models, **settings})


def test_no_training_sentence_reveals_its_own_rating(tiny_bert, sentences_read):
    def sentences(ratings):
        sentences_read.clear()
        in_sentences(tiny_bert, wording="labelled").fit(ratings)
        return set(sentences_read)

    before = sentences(SMALL)
    for row in (3, 50):
        user, item = SMALL.to_frame().iloc[row][["user", "item"]]
        (own,) = (line for line in before if f" user {user} item {item} " in line)
        after = sentences(replace(SMALL, values=SMALL.values.index_fill(0, torch.tensor(row), 40)))
        assert own in after and after != before


def test_means_leave_out_whole_folds_so_that_no_label_can_be_solved_for():
    """With leave-one-out means, a user's rating is a straight line in the mean."""
    ratings = demo()
    own = ratings.users == ratings.counts[0].argmax()
    means = means_out_of_fold(ratings, 0)[own, 0]
    assert len(means.unique()) <= 5 and np.corrcoef(means, ratings.values[own])[0, 1] > -0.5
    frame = ratings.to_frame()
    expected = np.stack([frame.groupby(by)["rating"].transform("mean") for by in ("user", "item")])
    np.testing.assert_allclose(
        MeanRatings(ratings).of(ratings.users, ratings.items).T, expected, 1e-6
    )


@pytest.mark.parametrize("use", [[], ["sentiment"], ["metadata"], ["sentiment", "metadata"]])
def test_each_variant_says_what_it_uses_and_no_more(tiny_bert, sentences_read, use):
    in_sentences(tiny_bert, use=use, wording="labelled").fit(SMALL)
    said = {("sentiment" in line, "The " in line) for line in sentences_read}
    assert said == {("sentiment" in use, "metadata" in use)}


def test_a_long_sentence_loses_metadata_and_keeps_its_numbers(tiny_bert):
    sentences = Sentences(["7" * 90], ["50"], [0.25], ["[SEP] wild river " * 99])
    (line,) = sentences.of_ratings(
        torch.tensor([0]), torch.tensor([0]), torch.tensor([[-3.87, 4.5]])
    )
    tokens = Encoder.fetch(tiny_bert, "encoder", 32).tokenizer.encode(line).tokens
    assert len(tokens) == 32 and tokens.count("[SEP]") == 1
    assert "usermean-3.87itemmean4.50sentiment0.25" in "".join(tokens).replace("#", "")


def test_attributes_go_in_the_sentence_when_asked_for(tiny_bert, sentences_read):
    described = peerage.with_users(SMALL, pd.DataFrame({"user": SMALL.user_ids, "job": "baker"}))
    for use in ([], ["attributes"]):
        in_sentences(tiny_bert, use=use).fit(described)
        assert {"job baker" in line for line in sentences_read} == {bool(use)}
        sentences_read.clear()
    with pytest.raises(peerage.PeerageError, match=r"dataset\.users"):
        in_sentences(tiny_bert, use=["attributes"]).fit(SMALL)


def test_batches_hold_sentences_of_like_length_and_every_rating_once(tiny_bert):
    method, ratings, runtime = (
        in_sentences(tiny_bert, use=["metadata"]).method,
        demo(60, 40),
        Runtime(device="cpu"),
    )
    network = method._starting_network(ratings, runtime)[1]
    examples = Examples(method._training_inputs(ratings, runtime), ratings.values)
    order = by_length(network, 8, examples, runtime.generator())
    lengths = torch.tensor(network.encoder.lengths(network.sentences.of_ratings(*examples.inputs)))
    padded = [
        sum(len(part) * part.max() for part in each.split(8)) for each in (lengths[order], lengths)
    ]
    assert sorted(order.tolist()) == list(range(len(ratings)))
    assert padded[0] - lengths.sum() < (padded[1] - lengths.sum()) / 4


def test_training_in_bfloat16_learns_what_float32_does(tiny_bert, monkeypatch):
    kinds, forward, found = set(), torch.nn.Linear.forward, []

    def recorded(layer, inputs):
        outputs = forward(layer, inputs)
        kinds.add((layer.training, outputs.dtype))
        return outputs

    monkeypatch.setattr(torch.nn.Linear, "forward", recorded)
    for forced in (False, True):
        monkeypatch.setattr(encoder, "fast_bfloat16", lambda device, forced=forced: forced)
        found.append(
            in_sentences(tiny_bert, device="cpu").fit(SMALL).predict(SMALL.to_frame())["prediction"]
        )
        assert ((True, torch.bfloat16) in kinds) == forced and (False, torch.bfloat16) not in kinds
    np.testing.assert_allclose(*found, atol=0.05)


def test_the_paper_preset_is_the_papers_recipe(tiny_bert):
    method = peerage.BertMore(preset="paper").method
    network = in_sentences(tiny_bert).method._starting_network(SMALL, Runtime(device="cpu"))[1]
    config = method._training_config(40_000, network)
    assert (method.encoder, method.dropout) == ("google-bert/bert-base-uncased", 0.3)
    assert (method.numbers, method.max_tokens) == ("sentence", 128)
    assert (config.epochs, config.batch_size, config.learning_rate) == (3, 32, 2e-5)


@pytest.mark.parametrize("settings", [{}, {"numbers": "beside", "encoder_rate": 1e-3}])
def test_a_fine_tuned_encoder_is_saved_with_the_model(tiny_bert, tmp_path, settings):
    copy = str(shutil.copytree(tiny_bert, tmp_path / "bert"))
    model = in_sentences(copy, **settings).fit(SMALL)
    assert model.fitted.predictor.network.encoder.digest() != Encoder.fetch(copy, "").digest()
    model.save(tmp_path / "model")
    shutil.rmtree(copy)
    pairs = every_pair(profiles_of(SMALL))
    pd.testing.assert_frame_equal(
        peerage.load(tmp_path / "model").predict(*pairs), model.predict(*pairs)
    )


def test_bert_cf_matches_a_plain_loop(tiny_bert):
    model, by_item = peerage.BertCF(k=3, encoder=tiny_bert).fit(SMALL), flipped(profiles_of(SMALL))
    vectors = dict(zip(SMALL.item_ids, model.state["embeddings"].tolist(), strict=True))
    vector_of = {id(profile): vectors[item] for item, profile in by_item.items()}

    def similarity(a, b):
        return oracles.cosine_of(vector_of[id(a)], vector_of[id(b)])

    items, users = every_pair(by_item)
    expected = [
        oracles.knn(by_item, *pair, 3, similarity, (1, 5))
        for pair in zip(items, users, strict=True)
    ]
    differences = np.abs(model.predict(users, items)["prediction"] - expected)
    # Embeddings are rounded to 1/2048, which can swap two neighbours that all but tie.
    assert np.quantile(differences, 0.98) < 0.01


def test_bert_mf_starts_from_the_embeddings(tiny_bert):
    from sklearn.decomposition import PCA

    model = peerage.BertMF(encoder=tiny_bert, factors=2, epochs=1, learning_rate=1e-9).fit(SMALL)
    embeddings = peerage.BertCF(encoder=tiny_bert).fit(SMALL).state["embeddings"].cpu()
    factors, expected = (
        model.state["network"]["items"][:, 1:].cpu(),
        PCA(2).fit_transform(embeddings),
    )
    assert np.abs(np.corrcoef(factors.T, expected.T).diagonal(2)) == pytest.approx(1, abs=1e-3)


def test_mf_is_no_worse_than_surprise_on_ml100k(real_data):
    import surprise

    train, test = (
        pd.read_csv(real_data / "ml-100k" / file, sep="\t", header=None, usecols=[0, 1, 2])
        for file in ("u1.base", "u1.test")
    )
    peer = surprise.SVD(random_state=0)
    peer.fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
    theirs = surprise.accuracy.rmse(peer.test(test.itertuples(index=False)), verbose=False)
    ours = peerage.MF().fit(train).predict(test[0], test[1])["prediction"]
    assert np.sqrt(((ours - test[2]) ** 2).mean()) < theirs
