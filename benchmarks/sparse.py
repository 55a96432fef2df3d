"""`learned` beside myFM where users have few ratings, and what attributes give new users."""

import argparse
import sys

import numpy as np

import peerage
from benchmarks.peers import Task, myfm_job
from benchmarks.worker import measured, peerage_job
from peerage.cli.display import print_table


def against_myfm() -> None:
    """With ratings alone, over five folds."""
    rows = []
    for name, keep in (("insteval", None), ("ml100k", 20_000)):
        folds = peerage.KFold(keep=keep).cut(peerage.load_dataset(name))
        tasks = [Task.of(train, test, 0) for train, test in folds]
        for label, prepare in (
            ("learned", lambda task: peerage_job(task, "learned", "cpu")),
            ("myFM", myfm_job),
        ):
            scores = [measured(prepare(task), task) for task in tasks]
            means = (
                np.mean([each[figure] for each in scores]) for figure in ("mae", "rmse", "seconds")
            )
            rows.append([name, label, *(f"{mean:.4f}" for mean in means)])
    print_table(["", "", "MAE", "RMSE", "seconds"], rows)


def with_attributes() -> None:
    """On ML-1M, for users of whom no rating is known. Shuffling each column makes it noise."""
    plain, described = (peerage.load_dataset("ml1m", users=users) for users in (False, True))
    random, rows = np.random.default_rng(0), []
    noise = described.user_table.apply(lambda cells: random.permutation(cells.to_numpy()))
    shuffled = peerage.with_users(plain, noise.assign(user=described.user_ids))
    for label, ratings in (("none", plain), ("attributes", described), ("noise", shuffled)):
        scores = peerage.cross_validate(peerage.Learned(), ratings, peerage.NewUsers(given=0)).iloc[
            0
        ]
        rows.append([label, f"{scores['rmse']:.4f}", f"{scores['ndcg_at_10']:.4f}"])
    print_table(["", "RMSE", "nDCG@10"], rows, "\nNew users of ML-1M")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.sparse", description=__doc__)
    parser.add_argument("part", choices=["myfm", "attributes"])
    (against_myfm if parser.parse_args(sys.argv[1:]).part == "myfm" else with_attributes)()
