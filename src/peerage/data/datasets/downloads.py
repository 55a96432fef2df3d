"""Find a publisher's files under $PEERAGE_DATA, or download and check their archive."""

import logging
import os
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pooch

from peerage.core.errors import PeerageError
from peerage.core.files import as_path, cache_folder, replacing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Archive:
    """A zip file, and the files that we need from it, in the folder that it unpacks to."""

    url: str
    sha256: str
    folder: str
    files: tuple[str, ...]

    def paths(self) -> list[Path]:
        downloads = cache_folder() / "downloads"
        for root in (data_folder(), downloads):
            paths = [root / self.folder / name for name in self.files] if root else []
            if paths and all(path.is_file() for path in paths):
                return paths
        self._download(downloads)
        return paths

    def _download(self, downloads: Path) -> None:
        log.info("Downloading %s; its publisher's terms apply", self.url)
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            packed = pooch.retrieve(
                self.url, f"sha256:{self.sha256}", path=downloads, progressbar=True
            )
        except (OSError, ValueError) as error:
            changed = isinstance(error, ValueError)
            cause = "its checksum is not the expected one" if changed else type(error).__name__
            wanted = " and ".join(f"{self.folder}/{name}" for name in self.files)
            where = data_folder() or "a folder, and set PEERAGE_DATA to that folder"
            raise PeerageError(
                f"could not download {self.url} ({cause}). Unpack it yourself, "
                f"put {wanted} in {where}"
            ) from None
        with zipfile.ZipFile(packed) as archive, replacing(downloads / self.folder) as scratch:
            scratch.mkdir()
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            for name in self.files:
                with archive.open(members[name]) as source, (scratch / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
        Path(packed).unlink(missing_ok=True)


def data_folder() -> Path | None:
    folder = os.environ.get("PEERAGE_DATA")
    return as_path(folder) if folder else None
