"""What each part of `learned` adds, on validation ratings cut from a training part."""

import argparse

import peerage
from peerage.cli.display import print_table
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate

VARIANTS = {
    "ratings alone": {},
    "no neighbours": {"neighbors": False},
    "no factors": {"factors": 0},
    "no covariance": {"covariance": False},
    "absolute error": {"objective": "absolute"},
    "with time": {"use": ["time"]},
    "with metadata": {"use": ["metadata"]},
    "with encoder": {"use": ["metadata"], "encoder": "sentence-transformers/all-MiniLM-L6-v2"},
    "with sentiment": {"use": ["sentiment"]},
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("variants", nargs="+", choices=list(VARIANTS))
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    ((train, _),) = Holdout().cut(peerage.load_dataset(options.dataset))
    folds = list(Holdout(test_fraction=0.1, repeats=options.repeats).cut(train, seed=5))
    rows = []
    for name in options.variants:
        means = evaluate(peerage.Learned(**{"use": []} | VARIANTS[name]), folds).means
        rows.append([name, f"{means['mae']:.4f}", f"{means['rmse']:.4f}"])
    print_table(["", "MAE", "RMSE"], rows, options.dataset)


if __name__ == "__main__":
    main()
