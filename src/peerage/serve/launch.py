"""Start uvicorn, with one worker or several."""

import json
import logging
import os
import socket
import sys
from pathlib import Path
from typing import NamedTuple

import torch
import uvicorn
from fastapi import FastAPI

from peerage.core.errors import PeerageError
from peerage.core.runtime import Runtime
from peerage.serve.app import create_app
from peerage.serve.guards import is_loopback
from peerage.serve.served import ModelFolder
from peerage.serve.service import Service
from peerage.serve.store import EventStore, store_path

KEY = "PEERAGE_API_KEY"
# A worker is a new process, and learns its options from this variable.
OPTIONS = "PEERAGE_SERVE_OPTIONS"
LOADING_SECONDS = 600

log = logging.getLogger(__name__)


class Server(NamedTuple):
    model: str
    host: str
    port: int
    workers: int
    queue: int
    device: str
    memory_gb: float | None

    def run(self) -> None:
        if not is_loopback(self.host) and not os.environ.get(KEY, "").strip():
            raise PeerageError(
                f"host={self.host} is open to other machines, so set {KEY} to a secret first"
            )
        self._require_free_port()
        # With several workers too, a model that cannot be served is refused before any starts.
        app: FastAPI | str = self.app()
        if self.workers > 1:
            app, os.environ[OPTIONS] = f"{__name__}:worker_app", json.dumps(self._asdict())
        log.info(
            "Serving %s at http://%s:%s",
            self.model,
            f"[{self.host}]" if ":" in self.host else self.host,
            self.port,
        )
        uvicorn.run(
            app,
            factory=self.workers > 1,
            host=self.host,
            port=self.port,
            workers=self.workers,
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_worker_healthcheck=LOADING_SECONDS,
        )

    def app(self) -> FastAPI:
        _log_only_the_servers_own()
        runtime = Runtime(device=self.device, memory_gb=self.memory_gb)
        # One core of each worker reads and writes HTTP.
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // self.workers - 1))
        folder = ModelFolder(Path(self.model), runtime)
        service = Service(folder, EventStore(store_path(Path(self.model))), self.queue)
        return create_app(service, os.environ.get(KEY, "").strip() or None)

    def _require_free_port(self) -> None:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        socket.create_server((self.host, self.port), family=family).close()


def worker_app() -> FastAPI:
    return Server(**json.loads(os.environ[OPTIONS])).app()


def _log_only_the_servers_own() -> None:
    """The library's notices are about one request, and would copy what it says into the log."""
    library = logging.getLogger("peerage")
    library.handlers, library.propagate = [logging.StreamHandler(sys.stderr)], False
    library.setLevel(logging.ERROR)
    logging.getLogger("peerage.serve").setLevel(logging.INFO)
