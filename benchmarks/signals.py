"""What each signal adds to `learned`'s lists, on validation events cut from a training part."""

import argparse

import peerage
from benchmarks.lists import fold_of
from peerage.cli.display import print_table
from peerage.data.splits import Fold, validation_parts
from peerage.evaluation.protocol import evaluate
from peerage.methods.learned.ranking.signals import usable_signals

# The rating predictor's own network has no part in lists.
QUICK = {"neighbors": False, "covariance": False, "epochs": 1, "sweeps": 1}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.signals", description=__doc__)
    parser.add_argument("datasets", nargs="+")
    for dataset in parser.parse_args().datasets:
        share = 0.1 if dataset == "online_retail" else 0.2
        fold = Fold(*validation_parts(fold_of(dataset).train, share, seed=77))
        scores = {}
        for without in [(), *((signal,) for signal in usable_signals(fold.train))]:
            model = peerage.Learned(without_signals=without, **QUICK)
            means = evaluate(model, [fold], ranking=True, ranked_users="all").means
            scores[without] = means.get("known_ndcg_at_10", means["ndcg_at_10"])
        whole = scores.pop(())
        rows = [[*signal, f"{score / whole - 1:+.1%}"] for signal, score in scores.items()]
        print_table(["without", "change"], rows, f"\n{dataset}: nDCG@10 is {whole:.4f}")


if __name__ == "__main__":
    main()
