"""Write each fold's training and test events as files, for another tool to learn from.

peerage split dataset=ml100k split=kfold out=folds

It takes `dataset`, `split` and `seed` as `peerage train` does, and `format=csv` or `parquet`.
Score the tool's answers with `peerage train method=external`, and the same options.
"""

import logging
from collections.abc import Sequence

from peerage.core.errors import PeerageError

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        print((__doc__ or "").strip())
        return

    from hydra import compose, initialize_config_dir
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    from peerage.cli.configs import CONF, build, plainly
    from peerage.cli.overrides import protect
    from peerage.evaluation.export import Export

    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            options = build(compose("folds", protect(arguments)))
    except (HydraException, OmegaConfBaseException) as error:
        raise PeerageError(plainly(error)) from None
    export = Export(**{name: value for name, value in options.items() if value is not None})
    log.info("Wrote %s fold(s) to %s", export.write(), export.out)
