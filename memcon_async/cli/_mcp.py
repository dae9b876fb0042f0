"""`memcon mcp`."""

import asyncio
import os
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from memcon_async import Backend, BuiltinBackend, MemCon, UsageError
from memcon_async.cli._arguments import Colleagues, Review, Store
from memcon_async.cli._output import errors, run


def mcp(
    store: Store,
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP, not stdio.")] = False,
    host: Annotated[
        str | None,
        typer.Option(
            help="The address for --http. Any but loopback needs --tokens.",
            show_default="127.0.0.1",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The port for --http; 0 takes a free one.", show_default="8765"
        ),
    ] = None,
    tokens: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A TOML file of bearer tokens and their scopes, for --http."
        ),
    ] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(
            help="A scope that callers may use, without --tokens. Repeat it for more.",
            show_default="default",
        ),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(help="The person whom callers act for, and who owns unnamed memories."),
    ] = None,
    any_user: Annotated[
        bool,
        typer.Option("--any-user", help="Let callers name any person, and read their runs whole."),
    ] = False,
    may_approve: Annotated[
        bool,
        typer.Option("--may-approve", help="Let callers approve lessons, and write for everyone."),
    ] = False,
    colleagues: Colleagues = False,
    review: Review = False,
    vector: Annotated[
        bool, typer.Option("--vector", help="Search by meaning too. It needs the vector extra.")
    ] = False,
    holdout: Annotated[
        float,
        typer.Option(help="The share of episodes to run without memory, to measure its lift."),
    ] = 0.0,
    policy: Annotated[
        str, typer.Option(help="thompson, ucb, random or fixed:<action>.")
    ] = "thompson",
    token_budget: Annotated[int, typer.Option(help="The most tokens in a recall.")] = 1000,
) -> None:
    """Serve a store to MCP clients. It is created if there is none."""

    async def serve() -> None:
        from memcon_adapters import mcp as adapter

        if not http and (host, port, tokens) != (None, None, None):
            raise UsageError("--host, --port and --tokens are for HTTP: add --http")
        if tokens and (scope or any_user or may_approve):
            raise UsageError(
                "with --tokens, each token has its grant: "
                "drop --scope, --any-user and --may-approve"
            )
        access: Any = {
            "scopes": scope,
            "user": user,
            "any_user": any_user,
            "may_approve": may_approve,
        }
        opening = MemCon.open(
            store,
            policy=policy,
            token_budget=token_budget,
            holdout=holdout,
            user=user,
            colleagues=colleagues,
            review=review,
            backends=[BuiltinBackend(), _vectors(store)] if vector else None,
        )
        if not http:
            async with opening as memcon:
                server = adapter.create_server(memcon, **access)
                serving = asyncio.create_task(server.run_stdio_async())
                stopped = asyncio.Event()
                serving.add_done_callback(lambda _: stopped.set())
                _on_signal(partial(asyncio.get_running_loop().call_soon_threadsafe, stopped.set))
                await stopped.wait()
            if not serving.done():  # The store is closed, and no one can wake the SDK's reader.
                os._exit(0)
            return serving.result()
        granted = adapter.read_tokens(tokens) if tokens else None
        address = "127.0.0.1" if host is None else host
        with adapter.listen(address, 8765 if port is None else port, tokens=granted) as listener:
            async with opening as memcon:
                await adapter.serve_http(
                    memcon, listener, tokens=granted, on_ready=_announce, **access
                )

    run(serve())


def _vectors(store: str) -> Backend:
    """Keep the vectors with the store: in its database, or in a folder beside its file."""
    if store == ":memory:":
        raise UsageError("--vector keeps its vectors beside the store: give the store a path")
    if "://" in store:
        from memcon_adapters.pgvector import PgVectorBackend

        return PgVectorBackend(store)
    from memcon_adapters.vector import VectorBackend

    return VectorBackend(f"{store}-vectors")


def _on_signal(stop: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop())


def _announce(url: str, stop: Callable[[], None]) -> None:
    _on_signal(stop)
    errors.print(f"Serving MCP at {url}", soft_wrap=True)
