"""What the agent framework adapters share.

An adapter reads each request as a list of `Entry`, at the last point before it is sent, and gives
that to its `Run`. So what is stored is what the model is told, whatever other middleware did to it.
The run answers with the memory to put in, and a `Note` for the model's reply. The store keeps the
note and the history only its ids, so every later request, in any process, gets the same memory in
the same places and finds the same episode.
"""

from memcon_adapters._frameworks.binder import Binder, Owner
from memcon_adapters._frameworks.options import Options, resolved
from memcon_adapters._frameworks.run import Request, Run
from memcon_adapters._frameworks.team import Team
from memcon_adapters._frameworks.tolerance import tolerant, warn
from memcon_adapters._frameworks.transcript import (
    EPISODE_KEY,
    NOTE_KEY,
    Entry,
    Note,
    is_program,
    joined,
    tool_names,
)
from memcon_async.messages import Call

__all__ = [
    "EPISODE_KEY",
    "NOTE_KEY",
    "Binder",
    "Call",
    "Entry",
    "Note",
    "Options",
    "Owner",
    "Request",
    "Run",
    "Team",
    "is_program",
    "joined",
    "resolved",
    "tolerant",
    "tool_names",
    "warn",
]
