import asyncio
import os
import signal
import tarfile
from pathlib import Path

import pytest

# Several of the packages under test report home unless told not to before they are imported.
os.environ.update(
    MEM0_TELEMETRY="False",
    ANONYMIZED_TELEMETRY="False",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_TESTING="true",  # Otherwise a first run collects a trace, and asks whether to send it.
    LANGSMITH_TRACING="false",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)

# A shell starts background jobs deaf to Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.postgres"]

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def need():
    """Skip for want of something, except in CI, where everything must be there."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("MEMCON_NO_SKIP") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data_dir(need):
    path = Path(os.environ.get("MEMCON_DATA", ROOT.parent / "shared" / "data"))
    need(path.is_dir(), "the recorded games and runs are absent: set MEMCON_DATA to their folder")
    return path


@pytest.fixture(scope="session")
def games_dir(data_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("games")
    with tarfile.open(data_dir / "alfworld_games.tar.xz") as archive:
        archive.extractall(path, filter="data")
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture(scope="session")
def minilm(need):
    """The real default model, downloaded by name and loaded once."""
    from memcon_adapters.embedders import FastEmbedder

    embedder = FastEmbedder()

    async def load():
        try:
            await embedder.embed(["ready"])
        except (OSError, ValueError) as error:
            need(False, f"MiniLM cannot be downloaded: {error}")
        finally:
            await embedder.aclose()

    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(load())
    finally:
        loop.close()
    return embedder
