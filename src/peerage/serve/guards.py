"""Refuse a request by its headers, before any work: the host, the key, the type and the size."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from peerage.serve.schemas import MOST_BYTES

# These show no data.
OPEN_PATHS = {"/", "/page.js", "/page.css", "/docs", "/openapi.json", "/health"}
TOO_LARGE = 413, "body", f"is over the limit of {MOST_BYTES:,} bytes"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Guards:
    """With no key, only a loopback name is taken as the host, which stops DNS rebinding.

    Another site's page cannot send JSON without a preflight request, and none is ever granted.
    """

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key.encode() if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal, body, more = self._refusal(scope), bytearray(), True
        while more and refusal is None:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more, refusal = (
                message.get("more_body", False),
                TOO_LARGE if len(body) > MOST_BYTES else None,
            )
        if refusal is not None:
            status, field, problem = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            content = {"error": f"{field}: {problem}", "field": field}
            return await JSONResponse(content, status, headers)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _refusal(self, scope: Scope) -> tuple[int, str, str] | None:
        headers = Headers(scope=scope)
        if self._key is None and not is_loopback(_host_name(headers.get("host", ""))):
            return 403, "Host", "should be localhost, unless the server has a PEERAGE_API_KEY"
        if self._key is not None and scope["path"] not in OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.encode("latin-1"), self._key
            ):
                return 401, "Authorization", "should be Bearer and the server's key"
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and kind != "application/json":
            return 415, "Content-Type", "should be application/json"
        return TOO_LARGE if int(headers.get("content-length", 0)) > MOST_BYTES else None


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
