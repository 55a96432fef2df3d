import hashlib
import io
import socket
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import xlwt

import peerage
from peerage import PeerageError
from peerage.data.datasets import NAMED, downloads
from peerage.data.datasets.published import PUBLISHED
from tests.samples import profiles_of, ratings_of

TITLE = "Café, Le (1995)"


def publishers_files(name):
    """Two ratings and a film, made up, in the layout of the set's archive."""
    if name == "jester":
        book, data = xlwt.Workbook(), io.BytesIO()
        sheet = book.add_sheet("ratings")
        for row, cells in enumerate([(1, 4, 99), (1, 99, 0)]):
            for column, cell in enumerate(cells):
                sheet.write(row, column, cell)
        book.save(data)
        return [data.getvalue()]
    if name == "ml100k":
        film = f"1|{TITLE}|01-Jan-1995||url|0|1|1" + "|0" * 16
        return [b"1\t1\t4\t874965758\n2\t2\t1\t874965759\n", film.encode("latin-1")]
    if name in ("ml1m", "ml10m"):
        film = f"1::{TITLE}::Action|Adventure\n".encode("latin-1" if name == "ml1m" else "utf-8")
        return [b"1::1::4::874965758\n2::2::1::874965759\n", film]
    ratings = b"userId,movieId,rating,timestamp\r\n1,1,4.0,874965758\r\n2,2,1.0,874965759\r\n"
    return [ratings, f'movieId,title,genres\r\n1,"{TITLE}",Action|Adventure\r\n'.encode()]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve a set's archive from a local server, and point the set at it."""
    monkeypatch.delenv("PEERAGE_DATA", raising=False)
    monkeypatch.setenv("PEERAGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(name, tried_first=(), **changes):
        archive, packed = PUBLISHED[name].archive, tmp_path / "set.zip"
        with zipfile.ZipFile(packed, "w") as zipped:
            for file, content in zip(archive.files, publishers_files(name), strict=True):
                zipped.writestr(f"{archive.folder}/{file}", content)
        local = {
            "urls": (*tried_first, f"http://127.0.0.1:{server.server_port}/set.zip"),
            "sha256": hashlib.sha256(packed.read_bytes()).hexdigest(),
        }
        archive = replace(archive, **local | changes)
        monkeypatch.setitem(NAMED, name, replace(PUBLISHED[name], archive=archive))
        return packed

    yield serve
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_set_is_downloaded_once_and_parsed(publish, name):
    packed = publish(name)
    fresh = peerage.load_dataset(name)
    packed.unlink()
    for ratings in (fresh, peerage.load_dataset(name)):
        assert profiles_of(ratings) == {"1": {"1": 4}, "2": {"2": 0 if name == "jester" else 1}}
        if name != "jester":
            assert ratings.item_table.iloc[0].tolist() == [TITLE, "Action, Adventure", "1995-01-01"]
            assert ratings.timestamps.tolist() == [874965758, 874965759]


def test_a_wrong_checksum_is_refused_and_nothing_is_kept(publish, tmp_path):
    publish("ml100k", sha256="0" * 64)
    with pytest.raises(PeerageError, match="checksum"):
        peerage.load_dataset("ml100k")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.fixture
def dead_addresses(monkeypatch):
    """One that refuses connections, and one that takes them and never answers."""
    monkeypatch.setattr(downloads, "SILENCE_SECONDS", 0.2)
    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0)) as stalling:
        refusing.bind(("127.0.0.1", 0))
        yield [f"http://127.0.0.1:{each.getsockname()[1]}/set.zip" for each in (refusing, stalling)]


def test_the_main_command_outlives_addresses_that_refuse_or_stall(publish, dead_addresses, cli):
    publish("jester", dead_addresses)
    assert cli("train", "method=pga", "dataset=jester", "split=none", "hydra.run.dir=run")[0] == 0
    assert len(peerage.load("run/model").ratings) == 2


def test_a_failed_download_names_each_cause_and_takes_the_zip_instead(
    publish, dead_addresses, tmp_path, monkeypatch
):
    (tmp_path / "data").mkdir()
    publish("ml100k", dead_addresses).rename(tmp_path / "data" / "set.zip")
    causes = r"refused\).*no answer within 0.2 s\).*answered 404.*Get set.zip.*PEERAGE_DATA"
    with pytest.raises(PeerageError, match=causes):
        peerage.load_dataset("ml100k")
    monkeypatch.setenv("PEERAGE_DATA", str(tmp_path / "data"))
    assert len(peerage.load_dataset("ml100k")) == 2


def test_a_damaged_download_is_fetched_again(publish, tmp_path):
    whole = publish("ml100k").read_bytes()
    peerage.load_dataset("ml100k")
    (tmp_path / "cache/downloads/set.zip").write_bytes(whole[:50])
    assert len(peerage.load_dataset("ml100k")) == 2
    assert (tmp_path / "cache/downloads/set.zip").read_bytes() == whole


def test_the_cache_follows_the_content_and_survives_damage(publish, tmp_path, monkeypatch):
    with zipfile.ZipFile(publish("ml1m")) as packed:
        packed.extractall(tmp_path / "data")
    monkeypatch.setenv("PEERAGE_DATA", str(tmp_path / "data"))
    assert peerage.load_dataset("ml1m").values.tolist() == [4, 1]
    (tmp_path / "data/ml-1m/ratings.dat").write_text("1::1::5::874965758\n2::2::1::874965759\n")
    assert peerage.load_dataset("ml1m").values.tolist() == [5, 1]
    cached = list((tmp_path / "cache").rglob("*.safetensors"))
    for file in cached:
        file.write_bytes(b"cut")
    assert len(cached) == 2 and peerage.load_dataset("ml1m").values.tolist() == [5, 1]


def test_the_sample_has_real_films():
    ratings = peerage.load_dataset("movielens_sample")
    assert ratings.summary() == "100,004 ratings, 671 users, 9,066 items, scale 0.5 to 5"
    assert ratings.item_table["title"][ratings.item_ids.get_loc("1")] == "Toy Story (1995)"


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("ml100k", "100,000 ratings, 943 users, 1,682 items, scale 1 to 5"),
        ("ml1m", "1,000,209 ratings, 6,040 users, 3,706 items, scale 1 to 5"),
        ("ml_latest_small", "100,836 ratings, 610 users, 9,724 items, scale 0.5 to 5"),
        ("jester", "1,810,455 ratings, 24,983 users, 100 items, scale -10 to 10"),
    ],
)
def test_the_real_sets_have_their_published_sizes(real_data, name, summary):
    assert peerage.load_dataset(name).summary() == summary


def test_the_item_table_adds_items_without_moving_ratings_or_reviews():
    ratings = ratings_of({"a": {"m": 1, "z": 2}})
    ratings = peerage.with_reviews(
        ratings, pd.DataFrame({"item": ["z", "?"], "text": ["Good", "x"]})
    )
    joined = peerage.with_items(ratings, pd.DataFrame({"id": ["z", "b"], "Title": ["Zed", "Bee"]}))
    assert profiles_of(joined) == profiles_of(ratings)
    titles = dict(zip(joined.item_ids, joined.item_table["title"], strict=True))
    assert titles == {"b": "Bee", "m": "", "z": "Zed"}
    assert joined.reviews.to_dict("list") == {"item": [2], "text": ["Good"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"item": ["m", "m"], "title": ["One", "Two"]}, "row 2.*described twice"),
        ({"item": ["q"], "title": ["One"]}, "shares no item id"),
    ],
)
def test_a_wrong_item_table_is_refused(table, message):
    with pytest.raises(PeerageError, match=message):
        peerage.with_items(ratings_of({"a": {"m": 1, "z": 2}}), pd.DataFrame(table))
