"""A run's list figures, beside those of its ranker alone and of the most popular items."""

from peerage.data.ratings import Ratings
from peerage.methods.popular import Popular
from peerage.model.fitted import Fitted
from peerage.model.list_quality import LENGTH, RankingTask
from peerage.model.lists import ranked_lists, top_lists


def ranking_metrics(fitted: Fitted, test: Ratings) -> dict[str, float]:
    """Each baseline has its prefix. Empty if nothing is liked."""
    task = RankingTask.of(fitted.train, test, fitted.runtime.seed)
    if task is None:
        return {}
    popular = Popular().item_ranker(fitted.train, {}, fitted.runtime)
    lists = {
        "": top_lists(fitted, task.request),
        "popular_": ranked_lists(fitted, popular, task.request),
    }
    if fitted.ranker is not None and not fitted.method.ranks_items:
        lists["ranker_"] = ranked_lists(fitted, fitted.ranker().ranker, task.request)
    return {"ranked_users": float(len(task.rows))} | {
        f"{prefix}{name}_at_{LENGTH}": value
        for prefix, listed in lists.items()
        for name, value in task.measure(listed.items).items()
    }
