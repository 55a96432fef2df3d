"""Names for the columns of a side table that has no header, as MovieLens's have not."""

from dataclasses import replace

import numpy as np
import pandas as pd

from peerage.data.io.table import Table, as_text

ML100K_GENRES = (  # noqa: SIM905
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
).split()
ML100K_FIRST_GENRE = 5


def as_film_table(table: Table) -> Table:
    """The id comes first and the title second. ML-100k's u.item has a flag for each genre."""
    if table.width != ML100K_FIRST_GENRE + len(ML100K_GENRES):
        rest = ["genres"] if table.width == 3 else map(str, range(2, table.width))
        return replace(table, names=["item", "title", *rest][: table.width])
    flags = table.cells.iloc[:, ML100K_FIRST_GENRE:].apply(as_text).eq("1").to_numpy(bool)
    dates = pd.to_datetime(as_text(table.cells[2]), format="%d-%b-%Y", errors="coerce")
    added = {
        2: ["|".join(np.array(ML100K_GENRES)[own]) for own in flags],
        3: dates.dt.strftime("%Y-%m-%d").to_numpy(object),
    }
    cells = pd.concat([table.cells[[0, 1]], pd.DataFrame(added, table.cells.index)], axis=1)
    return replace(table, cells=cells, names=["item", "title", "genres", "release_date"])


def as_user_table(table: Table) -> Table:
    """The id comes first. Of MovieLens's five columns, ML-1M has the gender before the age."""
    for place, names in ((1, ["gender", "age"]), (2, ["age", "gender"])):
        if table.width == 5 and as_text(table.cells[place]).isin(["F", "M"]).all():
            return replace(table, names=["user", *names, "occupation", "zip"])
    return replace(table, names=["user", *map(str, range(1, table.width))])
