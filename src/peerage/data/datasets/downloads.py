"""Find a publisher's files under $PEERAGE_DATA, or download and check their archive."""

import logging
import os
import time
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from peerage.core.errors import PeerageError
from peerage.core.files import as_path, cache_folder, file_digest, writable_cache_folder
from peerage.core.runtime import progress_bar

ROUNDS = 2
SILENCE_SECONDS = 15.0
# An address that sends less than this is given up, once it has had `SILENCE_SECONDS` twice over.
SLOWEST_BYTES_PER_SECOND = 5_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Archive:
    """A zip file, and the files that we need from it, in the folder that it unpacks to."""

    urls: tuple[str, ...]
    sha256: str
    folder: str
    files: tuple[str, ...]

    @property
    def name(self) -> str:
        return PurePosixPath(self.urls[0]).name

    def sources(self) -> list[Path]:
        """The unpacked files under $PEERAGE_DATA, or else the archive alone."""
        if root := data_folder():
            paths = [root / self.folder / name for name in self.files]
            if all(path.is_file() for path in paths):
                return paths
            for folder in (root, root / self.folder, root / "downloads"):
                if (folder / self.name).is_file():
                    if file_digest(folder / self.name) != self.sha256:
                        raise PeerageError(
                            f"{folder / self.name} does not have the publisher's checksum; "
                            "download it again, or unpack it there"
                        )
                    return [folder / self.name]
        cached = cache_folder("downloads") / self.name
        whole = cached.is_file() and file_digest(cached) == self.sha256
        return [cached if whole else self._download()]

    def unpacked(self, sources: list[Path], scratch: Path) -> list[Path]:
        if sources[0].name != self.name:
            return sources
        with zipfile.ZipFile(sources[0]) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            return [Path(archive.extract(members[name], scratch)) for name in self.files]

    def _download(self) -> Path:
        import pooch

        pooch.get_logger().setLevel(logging.WARNING)
        causes, folder = {}, writable_cache_folder("downloads")
        for url in self.urls * ROUNDS:
            log.info("Downloading %s; its publisher's terms apply", url)
            with _Progress() as progress:
                downloader = pooch.HTTPDownloader(progress, timeout=SILENCE_SECONDS)
                try:
                    checksum = f"sha256:{self.sha256}"
                    return Path(
                        pooch.retrieve(url, checksum, self.name, folder, downloader=downloader)
                    )
                except (OSError, ValueError) as error:
                    causes[url] = _cause(error)
            log.info("  %s", causes[url])
        tried = "; ".join(f"{url} ({cause})" for url, cause in causes.items())
        where = data_folder() or "a folder, and set PEERAGE_DATA to that folder"
        raise PeerageError(
            f"could not download {tried}. Get {self.name} yourself, put it in {where}"
        )


@dataclass(frozen=True)
class PlainFiles:
    """Files that are published one by one, each with its checksum."""

    url: str  # Of their folder.
    folder: str
    sha256: Mapping[str, str]  # By file name.

    def sources(self) -> list[Path]:
        each = (Archive((f"{self.url}/{n}",), s, self.folder, (n,)) for n, s in self.sha256.items())
        return [file.sources()[0] for file in each]

    def unpacked(self, sources: list[Path], scratch: Path) -> list[Path]:
        return sources


class _Progress:
    """pooch's progress bar, which also ends a download that only trickles."""

    total = 0

    def __enter__(self) -> Self:
        self._started, self._received = time.monotonic(), 0
        self._bar = progress_bar("downloading", None, unit="B", unit_scale=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def update(self, size: int) -> None:
        self._received += size
        self._bar.total = self.total
        self._bar.update(size)
        allowed = 2 * SILENCE_SECONDS + self._received / SLOWEST_BYTES_PER_SECOND
        if time.monotonic() - self._started > allowed:
            raise TimeoutError

    def reset(self) -> None:
        self._bar.reset()

    def close(self) -> None:
        pass


def _cause(error: Exception) -> str:
    """requests wraps the system's error several times over, and keeps its words."""
    text = f"{type(error).__name__} {error}".lower()
    if (response := getattr(error, "response", None)) is not None and not response.ok:
        return f"the server answered {response.status_code} {response.reason}"
    causes = {
        "sha256 hash": "the file's checksum is not the expected one",
        "certificate has expired": "the server's certificate has expired",
        "certificate": "the server's certificate could not be verified",
        "proxyerror": "the proxy could not reach it",
        "refused": "the connection was refused",
        "resolve": "the host's name was not found; is this machine offline?",
        "timed out": f"no answer within {SILENCE_SECONDS:g} s",
        "timeouterror": "the download was too slow",
        "unreachable": "the network is unreachable",
        "connection": "the connection was broken off",
    }
    return next((cause for sign, cause in causes.items() if sign in text), str(error))


def data_folder() -> Path | None:
    folder = os.environ.get("PEERAGE_DATA")
    return as_path(folder) if folder else None
