"""Time one list in Python, and a server's rate, latency and memory on loopback."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import psutil

import peerage
from benchmarks import shapes
from benchmarks.traffic import Server, serving
from benchmarks.watching import seconds
from peerage.cli.display import print_table
from peerage.estimators import estimator_class
from peerage.serve.store import store_path

MB = 2**20


def histories(model: peerage.Model, count: int) -> dict[str, list[dict]]:
    frame = model.ratings.to_frame().filter(["user", "item", "rating"])
    users = np.random.default_rng(0).choice(frame["user"].unique(), count)
    own = frame[frame["user"].isin(users)].groupby("user")
    return {user: rows.drop(columns="user").to_dict("records") for user, rows in own}


def in_python(model: peerage.Model, people: dict[str, list[dict]]) -> list[list[str]]:
    times = []
    for user, rows in people.items():
        items = [row["item"] for row in rows]
        profile = (
            items if model.ratings.is_implicit else {row["item"]: row["rating"] for row in rows}
        )
        times.append(
            [seconds(model.recommend, user), seconds(partial(model.recommend, profile=profile))]
        )
    known, new = 1000 * np.median(times, axis=0)
    return [["Python, a known user", "", f"{known:.1f}"], ["Python, a history", "", f"{new:.1f}"]]


def over_http(server: Server, users: np.ndarray, people: dict, duration: float) -> list[list[str]]:
    random, rows, known = np.random.default_rng(0), [], list(people.values())
    loads = {
        "/health": repeat(("/health", None)),
        "/recommend, known users": (
            ("/recommend", {"user": user}) for user in random.choice(users, 10**5)
        ),
        "/recommend, histories": (
            ("/recommend", {"history": known[n % len(known)]}) for n in range(10**5)
        ),
        "/events": (
            ("/events", {"events": [{"user": f"n{n}", **known[0][0]}]}) for n in range(10**6)
        ),
    }
    for label, requests in loads.items():
        server.send(requests, seconds=1)
        replies = server.send(requests, seconds=duration)
        assert {reply.status for reply in replies} == {200}
        median, worst = 1000 * np.percentile([reply.seconds for reply in replies], [50, 99])
        rows.append([label, f"{len(replies) / duration:,.0f}", f"{median:.1f}", f"{worst:.1f}"])
    return rows


def mixed(users: np.ndarray, items: np.ndarray) -> Iterator[tuple[str, dict]]:
    """Half of the users are new, and every fifth request is an event."""
    random = np.random.default_rng(1)
    while True:
        user = random.choice(users) if random.random() < 0.5 else f"new-{random.integers(10**5)}"
        yield from [("/recommend", {"user": random.choice(users)})] * 2
        yield "/recommend", {"user": f"stranger-{random.integers(10**9)}"}
        yield "/events", {"events": [{"user": user, "item": random.choice(items)}]}
        yield "/recommend", {"user": user}


def memory(server: Server, model: peerage.Model, folder: Path, count: int) -> None:
    requests = mixed(model.ratings.user_ids.to_numpy(), model.ratings.item_ids.to_numpy())
    rows, process, sent = [], psutil.Process(server.process.pid), 0
    for _ in range(5):
        replies = server.send(islice(requests, count // 5), seconds=600)
        assert {reply.status for reply in replies} == {200}
        sent += len(replies)
        sizes = process.memory_info().rss, store_path(folder).stat().st_size
        rows.append([f"{sent:,}", *(f"{size / MB:.1f}" for size in sizes)])
    print_table(["requests", "memory MB", "event store MB"], rows, "")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument(
        "--datasets", nargs="+", default=["ml1m", "gowalla"], help=f"saved models, {shapes.HELP}"
    )
    parser.add_argument("--method", default="learned")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=8, help="of each load")
    parser.add_argument(
        "--requests", type=int, default=0, help="also follow one worker's memory over so many"
    )
    options = parser.parse_args(arguments)
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as scratch:
            folder, unfitted = Path(scratch, "model"), estimator_class(options.method)(device="cpu")
            (
                peerage.load(dataset)
                if Path(dataset).is_dir()
                else unfitted.fit(shapes.load(dataset))
            ).save(folder)
            model = peerage.load(folder, device="cpu")
            people = histories(model, 200)
            rows = in_python(model, people)
            with serving(folder, "device=cpu", f"workers={options.workers}") as server:
                rows += over_http(
                    server, model.ratings.user_ids.to_numpy(), people, options.seconds
                )
                print_table(
                    ["", "a second", "median ms", "99th percentile ms"], rows, f"\n{dataset}"
                )
                if options.requests:
                    memory(server, model, folder, options.requests)


if __name__ == "__main__":
    main(sys.argv[1:])
