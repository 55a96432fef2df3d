"""Match films between two catalogues by title and year."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

ARTICLES = "the|a|an|le|la|les|l|il|el|los|las|der|die|das"
Film = tuple[str, int | None]


def title_keys(title: str) -> list[str]:
    """The title, then its bracketed alternatives, without case, accents, punctuation or articles.

    >>> title_keys("City of Lost Children, The (Cité des enfants perdus, La) (1995)")
    ['cityoflostchildren', 'citedesenfantsperdus']
    """
    title = unicodedata.normalize("NFKD", title).casefold().replace("&", " and ")
    title = re.sub(r"\(\d{4}\)\s*$|a\.k\.a\.", "", title)
    keys = []
    for name in (re.sub(r"(?<!^)\(.*\)", "", title), *re.findall(r"(?<!^)\(([^()]*)\)", title)):
        name = re.sub(rf",\s*({ARTICLES})'?\s*(?=$|:)|^({ARTICLES})['\s]", "", name.strip())
        keys.append(re.sub(r"[\W_]", "", name))
    return [key for key in keys if key]


def match_films(ours: Iterable[Film], theirs: Iterable[Film]) -> list[int]:
    """For each of our films, the position of theirs, or -1. Years may differ by one.

    The nearer year wins, then the main title over an alternative, then the earlier position.
    """
    index = defaultdict(list)
    for position, (title, year) in enumerate(theirs):
        for rank, key in enumerate(title_keys(title)):
            index[key, year].append((rank, position))

    def best(title: str, year: int | None) -> int:
        found = [
            (abs(gap), own_rank + rank, position)
            for own_rank, key in enumerate(title_keys(title))
            for gap in (() if year is None else (0, -1, 1))
            for rank, position in index.get((key, (year or 0) + gap), ())
        ]
        return min(found)[-1] if found else -1

    return [best(*film) for film in ours]
