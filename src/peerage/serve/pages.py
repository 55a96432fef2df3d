"""The page for trying a model, and the page that describes the API. Neither needs a network."""

from collections.abc import Awaitable, Callable, Iterator
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from jinja2 import Environment

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "maxItems": "at most",
    "default": "by default",
}


def add_pages(app: FastAPI) -> None:
    """Call it after the other routes, which `/docs` describes."""

    def read(name: str) -> str:
        return (files("peerage.serve") / "static" / name).read_text("utf-8")

    def sending(text: str, kind: str) -> Callable[[], Awaitable[Response]]:
        async def send() -> Response:
            return Response(text, headers={"Content-Security-Policy": POLICY}, media_type=kind)

        return send

    docs = (
        Environment(autoescape=True)
        .from_string(read("docs.html"))
        .render(api=app.openapi(), facts=_facts)
    )
    for path, text, kind in (
        ("/", read("page.html"), "text/html"),
        ("/page.js", read("page.js"), "text/javascript"),
        ("/page.css", read("page.css"), "text/css"),
        ("/docs", docs, "text/html"),
    ):
        app.add_api_route(path, sending(text, kind), include_in_schema=False)


def _facts(schema: dict[str, Any]) -> Iterator[str]:
    """A field's type and limits, in words."""
    own = schema.get("anyOf", [{}])[0] | schema
    kind, inner = own.get("type", "object"), own.get("items", {}).get("$ref", "").rpartition("/")[2]
    yield (kind if isinstance(kind, str) else " or ".join(kind)) + f" of {inner}" * bool(inner)
    yield from (" or ".join(own["enum"]),) if "enum" in own else ()
    for key, words in BOUNDS.items():
        if (value := own.get(key)) is not None:
            yield f"{words} {str(value).lower().removesuffix('.0')}"
    yield from filter(None, [own.get("description")])
