"""Refuses requests from other sites' pages. CORS would only hide the answer: the deployment would still start."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from starlette.types import ASGIApp


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


def same_origin(app: ASGIApp, any_host: bool) -> ASGIApp:
    """Without `any_host` the Host header must name this machine, since a site can point its own name at it."""

    def allowed(headers: dict[bytes, bytes]) -> bool:
        host, origin = headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin", b"").decode("latin-1")
        with suppress(ValueError):
            ours = any_host or is_loopback(urlsplit(f"//{host}").hostname)
            return ours and (not origin or urlsplit(origin).netloc == host)
        return False

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or allowed(dict(scope["headers"])):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 403})
            await send({"type": "http.response.body", "body": b"ralfit refuses requests from other origins"})

    return guarded
