"""Several web workers that learn as one. Needs fastapi and uvicorn.

    MEMCON_STORE=memory.db uvicorn fastapi_workers:app --app-dir examples --workers 4

For several hosts, make MEMCON_STORE a postgresql:// URL. Run as a script, this starts two workers
on a throwaway store and sends them a few requests, which needs httpx too.
"""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from memcon_async import (
    EpisodeClosedError,
    MemCon,
    NotFoundError,
    StoreUnavailableError,
    UsageError,
)

STATUS = {NotFoundError: 404, EpisodeClosedError: 409, UsageError: 422, StoreUnavailableError: 503}


class Ticket(BaseModel):
    customer: str  # In a real service this comes from authentication, as it picks the scope.
    text: str


class Verdict(BaseModel):
    solved: bool


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, MemCon]]:
    # Each worker opens the store for itself, after it has been forked.
    async with MemCon.open(os.environ.get("MEMCON_STORE", "memory.db")) as memcon:
        yield {"memcon": memcon}


async def refuse(request: Request, error: Exception) -> JSONResponse:
    status = next(status for kind, status in STATUS.items() if isinstance(error, kind))
    return JSONResponse({"error": type(error).__name__}, status)


app = FastAPI(lifespan=lifespan, exception_handlers=dict.fromkeys(STATUS, refuse))


@app.post("/tickets")
async def answer(ticket: Ticket, request: Request) -> dict[str, str]:
    async with request.state.memcon.episode(ticket.text, scope=ticket.customer) as episode:
        memory = await episode.recall()
        reply = "Restart the router."  # Your agent goes here, with `memory.text` in its prompt.
        await episode.observe(f"reply: {reply}", "Sent.")
    # Leaving the block has written the episode, so any worker can finish it.
    return {"id": episode.id, "reply": reply, "memory": memory.action}


@app.post("/tickets/{id}/verdict")
async def close(id: str, verdict: Verdict, request: Request) -> dict[str, float]:
    outcome = await request.state.memcon.finish(id, success=verdict.solved)
    return {"reward": outcome.reward}


@app.get("/health")
async def health(request: Request) -> JSONResponse:
    state = await request.state.memcon.health()
    # A worker whose store is away still serves, and a restart would lose its unwritten steps.
    return JSONResponse({"ok": state.ok}, 200 if state.running else 503)


def try_it(url: str) -> None:
    import httpx

    # With a new connection for each request, either worker may get it.
    with httpx.Client(
        base_url=url, headers={"Connection": "close"}, timeout=120, trust_env=False
    ) as client:
        for _ in range(4):
            ticket = {"customer": "acme", "text": "the office wifi is down"}
            answered = client.post("/tickets", json=ticket).raise_for_status().json()
            verdict = f"/tickets/{answered['id']}/verdict"
            outcome = client.post(verdict, json={"solved": True}).raise_for_status().json()
            print(f"memory: {answered['memory']}, reward: {outcome['reward']:.2f}")
        print("the same verdict again:", client.post(verdict, json={"solved": True}).status_code)
        print("the opposite verdict:", client.post(verdict, json={"solved": False}).status_code)
        print("health:", client.get("/health").json())


if __name__ == "__main__":
    here = Path(__file__)
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as port:
        command = [sys.executable, "-m", "uvicorn", f"{here.stem}:app", f"--app-dir={here.parent}"]
        options = ["--workers=2", f"--fd={port.fileno()}", "--log-level=warning"]
        environment = os.environ | {"MEMCON_STORE": f"{folder}/memory.db"}
        with subprocess.Popen(command + options, env=environment, pass_fds=[port.fileno()]) as web:
            try:
                try_it(f"http://127.0.0.1:{port.getsockname()[1]}")
            finally:
                web.terminate()
