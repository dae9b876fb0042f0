"""The server: its tools, who may call them, and its health."""

import inspect
from collections.abc import Sequence
from typing import Any

from mcp.server import MCPServer
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import AnyHttpUrl
from starlette.requests import Request
from starlette.responses import JSONResponse

from memcon_adapters.mcp._access import Grant, Tokens, Verifier
from memcon_adapters.mcp._tools import INSTRUCTIONS, Tools
from memcon_async import MemCon, UsageError, __version__

_TOOLS = (
    *("begin", "recall", "observe", "feedback", "finish"),
    *("remember", "search", "insights", "approve", "retire"),
)


class _Strict(MCPServer[None]):
    """The SDK drops an unknown argument, so a note with a misspelt `user` would be everyone's."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = list(tool.input_schema.get("properties", ()))
            if tool.name == name and (unknown := [key for key in arguments if key not in known]):
                raise ToolError(f"`{name}` has no argument {unknown[0]!r:.60}: it takes {known}")
        return await super().call_tool(name, arguments, context)


def create_server(
    memcon: MemCon,
    *,
    scopes: Sequence[str] | None = None,
    tokens: Tokens | None = None,
    user: str | None = None,
    any_user: bool = False,
    may_approve: bool = False,
) -> MCPServer[None]:
    """Return a server with the tools that docs/mcp.md lists, and `/health` over HTTP.

    Args:
        scopes: The scopes that any caller may use. The default is `["default"]`.
        tokens: Instead of `scopes`, each bearer token with its own. This needs HTTP.
        user: The person whom callers act for, bar those whose token has its own.
        any_user: Lets callers name any person. With `tokens`, each `Grant` says so instead.
        may_approve: Lets callers approve lessons for everyone. With `tokens`, likewise.
    """
    if tokens is not None and scopes is not None:
        raise UsageError("each token has its own scopes: give `tokens` or `scopes`, not both")
    if tokens is not None and (any_user or may_approve):
        raise UsageError(
            "with tokens, give `any_user` or `may_approve` to each token that needs it"
        )
    shared = Grant(["default"] if scopes is None else scopes, user, any_user, may_approve)
    tools = Tools(memcon, shared, needs_token=tokens is not None)
    # The SDK wants an issuer even for tokens that no one issues. It is never shown or contacted.
    auth = AuthSettings(issuer_url=AnyHttpUrl("http://localhost"), resource_server_url=None)
    server: MCPServer[None] = _Strict(
        "memcon",
        version=__version__,
        instructions=INSTRUCTIONS,
        token_verifier=None if tokens is None else Verifier(tokens),
        auth=None if tokens is None else auth,
        log_level=None,
    )
    for name in _TOOLS:
        tool = getattr(tools, name)
        hints = ToolAnnotations(
            read_only_hint=name in ("search", "insights"),
            destructive_hint=name == "retire",
            open_world_hint=False,
        )
        server.add_tool(tool, description=inspect.getdoc(tool), annotations=hints)

    async def health(request: Request) -> JSONResponse:
        state = await memcon.health()
        # A server whose store is away still serves, and a restart would lose its unwritten steps.
        return JSONResponse({"ok": state.ok}, 200 if state.running else 503)

    server.custom_route("/health", ["GET"])(health)
    return server
