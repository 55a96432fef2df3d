"""Start a server on loopback, and keep some connections to it busy for a bounded time."""

import asyncio
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

HOST, STARTING_SECONDS = "127.0.0.1", 120


class Reply(NamedTuple):
    request: object
    status: int
    body: bytes
    seconds: float


class Server(NamedTuple):
    port: int
    process: subprocess.Popen

    def is_ready(self) -> bool:
        with suppress(OSError), closing(http.client.HTTPConnection(HOST, self.port, 5)) as link:
            link.request("GET", "/health")
            return link.getresponse().status == 200
        return False

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def send(
        self,
        requests: Iterable[tuple[str, object]],
        connections: int = 32,
        seconds: float = 10,
        on_reply: Callable[[Reply], object] = lambda reply: None,
    ) -> list[Reply]:
        """Each request is a path and its body, or None for GET. A broken link has the status 0.

        HTTP libraries take more time for a request than the server does, so this uses sockets.
        """
        waiting, replies, deadline = iter(requests), [], time.perf_counter() + seconds

        async def talk() -> None:
            reader, writer = await asyncio.open_connection(HOST, self.port)
            with closing(writer):
                while (started := time.perf_counter()) < deadline and (
                    request := next(waiting, None)
                ):
                    try:
                        writer.write(_encoded(*request))
                        head = await reader.readuntil(b"\r\n\r\n")
                        body = await reader.readexactly(
                            int(re.search(rb"content-length: (\d+)", head)[1])
                        )
                    except (OSError, EOFError):
                        return replies.append(Reply(request, 0, b"", 0))
                    replies.append(
                        Reply(request, int(head[9:12]), body, time.perf_counter() - started)
                    )
                    on_reply(replies[-1])
            return None

        async def everyone() -> None:
            await asyncio.wait_for(
                asyncio.gather(*(talk() for _ in range(connections))), seconds + 60
            )

        asyncio.run(everyone())
        return replies


def _encoded(path: str, body: object) -> bytes:
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()
    text = json.dumps(body)
    headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode()


@contextmanager
def serving(model: Path, *options: str, **environment: str) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "peerage", "serve", f"model={model}", f"port={port}", *options]
    server = Server(
        port, subprocess.Popen(command, env=os.environ | environment, start_new_session=True)
    )
    try:
        deadline = time.monotonic() + STARTING_SECONDS
        while not server.is_ready():
            if server.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("the server did not start")
            time.sleep(0.1)
        yield server
    finally:
        server.kill()
