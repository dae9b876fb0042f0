import asyncio
import json
import sys

from typer.testing import CliRunner

from memcon_async.cli import app

PROGRAM = [sys.executable, "-c", "from memcon_async.cli import main; main()"]


async def cli(*arguments, input=None, code=0):
    """Run a command in a thread, as it has an event loop of its own, and check its exit code."""
    result = await asyncio.to_thread(
        CliRunner().invoke, app, list(map(str, arguments)), input=input, catch_exceptions=False
    )
    assert result.exit_code == code, result.output
    return result


async def cli_json(*arguments, **options):
    return json.loads((await cli(*arguments, "--json", **options)).stdout)
