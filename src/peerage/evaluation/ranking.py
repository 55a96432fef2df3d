"""A run's list figures, beside those of its ranker alone and of the most popular items."""

from collections.abc import Sequence

from peerage.data.ratings import Ratings
from peerage.methods.popular import Popular
from peerage.model.fitted import Fitted, FittedRanker
from peerage.model.list_quality import LENGTH, RankingTask
from peerage.model.lists import ranked_lists, top_lists


def ranking_metrics(
    fitted: Fitted, test: Ratings, cutoffs: Sequence[int], most_users: int
) -> dict[str, float]:
    """Each baseline and each kind of user has its prefix. Empty if nothing is relevant.

    Reports compare lists of `LENGTH`, so that is always among the cut-offs.
    """
    task = RankingTask.of(fitted.train, test, fitted.runtime.seed, most_users)
    if task is None:
        return {}
    cutoffs = sorted({*cutoffs, LENGTH})
    popular = FittedRanker.fit(Popular(), fitted.train, fitted.runtime).ranker
    request, known = task.request(cutoffs[-1]), task.is_known
    lists = {"": top_lists(fitted, request), "popular_": ranked_lists(fitted, popular, request)}
    if fitted.ranker is not None and fitted.borrows:
        lists["ranker_"] = ranked_lists(fitted, fitted.ranker().ranker, request)
    metrics = {"ranked_users": float(len(known))}
    groups = {"": known | ~known}
    if not known.all():
        metrics |= {"known_users": float(known.sum()), "new_users": float((~known).sum())}
        groups |= {kind: each for kind, each in (("known_", known), ("new_", ~known)) if each.any()}
    for prefix, listed in lists.items():
        for cutoff in cutoffs:
            for name, values in task.per_user(listed.items, cutoff).items():
                for kind, users in groups.items():
                    metrics[f"{prefix}{kind}{name}_at_{cutoff}"] = values[users].mean().item()
            metrics[f"{prefix}coverage_at_{cutoff}"] = task.coverage(listed.items[:, :cutoff])
    return metrics
