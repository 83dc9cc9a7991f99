"""Who may talk to the server. Every request passes here before any route sees it."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coachable.errors import InputError
from coachable.inputs.uploads import MOST_BYTES

API = "/api/v1"
MOST_JSON_BYTES = 65_536
_TOKEN = re.compile(r"[\w.~+/=-]{16,}", re.ASCII)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None = None
    names: frozenset[str] = frozenset()
    """What the server may be called, besides the names of loopback."""
    any_address: bool = False

    @classmethod
    def of(cls, host: str, names: Iterable[str], token: str | None) -> "Access":
        host, known = host.lower(), {name.lower() for name in names}
        if token is None and not all(map(_is_loopback, [host, *known])):
            raise InputError(
                "A server that other machines can reach needs a token. Set COACHABLE_TOKEN to a secret of at least "
                "16 characters, such as the output of: openssl rand -hex 16"
            )
        if token is not None and not _TOKEN.fullmatch(token):
            raise InputError("COACHABLE_TOKEN needs at least 16 characters: letters, digits and any of _.~+/=-")
        everywhere = bool((address := _address(host)) and address.is_unspecified)
        return cls(token, frozenset({*known, socket.gethostname().lower() if everywhere else host}), everywhere)

    def refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        name = (match[1] or match[2]) if (match := _HOST.fullmatch(host)) else ""
        if not (_is_loopback(name) or name in self.names or (self.any_address and _address(name))):
            return 403, f"This server is not called {host!r}. If it is, start it with --allow-host."
        origin = headers.get("origin")  # It may have a port where `Host` has none, since some proxies drop that.
        if origin is not None and not re.fullmatch(rf"https?://{re.escape(host)}(:\d+)?", origin.lower()):
            return 403, f"Requests from pages of {origin!r} are refused."
        if not path.startswith(API):
            return None  # The page's own files hold no data.
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return 403, "Requests from pages of other sites are refused."
        given = headers.get("authorization", "").encode()
        if self.token and not hmac.compare_digest(given, f"Bearer {self.token}".encode()):
            return 401, "This server needs its token, in the header `Authorization: Bearer TOKEN`."
        return None


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        limit, received = MOST_BYTES if scope["path"] == f"{API}/cases" else MOST_JSON_BYTES, 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, f"The body of this request may have at most {limit:,} bytes.")
            return message

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        if refusal := self.access.refusal(scope["path"], Headers(scope=scope)):
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            return await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(scope, receive, secured)
        return await self.app(scope, limited, secured)
