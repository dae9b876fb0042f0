"""Serving over streamable HTTP."""

import ipaddress
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings

from memcon_adapters.mcp._access import Tokens
from memcon_adapters.mcp._server import create_server
from memcon_async import MemCon, UsageError

_GRACE_S = 5


def listen(
    host: str = "127.0.0.1", port: int = 8765, *, tokens: Tokens | None = None
) -> socket.socket:
    """Return a listening socket for `serve_http`. Port 0 takes a free one.

    Raises:
        UsageError: The address is not loopback and there are no tokens. Nothing was bound.
    """
    host = "127.0.0.1" if host == "localhost" else host
    _require_tokens(host, tokens)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    # Accepted sockets inherit this. Without it, a reply can wait for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve_http(
    memcon: MemCon,
    listener: socket.socket,
    *,
    scopes: Sequence[str] | None = None,
    tokens: Tokens | None = None,
    user: str | None = None,
    any_user: bool = False,
    may_approve: bool = False,
    on_ready: Callable[[str, Callable[[], None]], object] | None = None,
) -> None:
    """Serve `create_server` at `/mcp` until told to stop. Signals are left to the caller.

    Args:
        on_ready: Is given the URL, and a function that stops the server once it has answered.

    Raises:
        UsageError: The listener is not on loopback and there are no tokens.
    """
    host, port = listener.getsockname()[:2]
    _require_tokens(host, tokens)
    name = f"[{host}]" if ":" in host else host
    hosts = [f"{local}{anywhere}" for local in (name, "localhost") for anywhere in ("", ":*")]
    security = TransportSecuritySettings(
        validate_host=tokens is None,  # With tokens, a proxy may use any name.
        allowed_hosts=hosts,
        allowed_origins=[f"http://{allowed}" for allowed in hosts],
    )
    tools = create_server(
        memcon, scopes=scopes, tokens=tokens, user=user, any_user=any_user, may_approve=may_approve
    )
    app = tools.streamable_http_app(
        stateless_http=True, json_response=True, transport_security=security
    )
    options: dict[str, Any] = {"log_config": None, "access_log": False, "ws": "none"}
    server = _Server(uvicorn.Config(app, timeout_graceful_shutdown=_GRACE_S, **options))

    def stop() -> None:
        server.should_exit = True

    if on_ready:
        on_ready(f"http://{name}:{port}/mcp", stop)
    await server.serve([listener])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise a signal again on stopping, before the store has been closed."""
        yield


def _require_tokens(host: str, tokens: Tokens | None) -> None:
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = False
    if not loopback and not tokens:
        raise UsageError(
            f"{host!r} is not a loopback address, so other machines could read and write the "
            "store: give bearer tokens (--tokens FILE), or listen on 127.0.0.1"
        )
