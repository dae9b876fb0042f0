"""A made-up shop's support desk, for the tutorial.

Each kind of request needs one step that the scripted model does not know of. It can guess that step
or read it in a recall, so memory helps here by design. This shows the workings, and is no evidence
of what a real model would gain.

Run this module to write some past chats and their ratings.
"""

import csv
import json
import random
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memcon_async import tool_action

__all__ = ["Ticket", "scripted_model", "tickets"]

_ALIKE = 8
"""So many of the first customers want the same thing."""
_PATIENCE = 5
"""The tool calls after which a customer gives up."""
_NEEDS = {"refund": "open_claim", "cancel": "stop_shipment", "replace": "check_stock"}
_GUESSES = (*_NEEDS.values(), "ask_manager")
_REQUESTS = {
    "refund": (
        "My {item} came broken. Please refund order {order}.",
        "I want a refund for order {order}, as the {item} is broken.",
    ),
    "cancel": (
        "Please cancel order {order}. I no longer need the {item}.",
        "I bought the wrong {item}. Can you cancel order {order}?",
    ),
    "replace": (
        "Can you replace the {item} in order {order}? A part is missing.",
        "The {item} in order {order} has a part missing. Please replace it.",
    ),
}
_ITEMS = "teapot chair lamp rug kettle mirror clock desk".split()
_GIVEN_NAMES = "Mia Omar Eva Kofi Ines Yuki Tariq Lena".split()
_FAMILY_NAMES = "Berg Osei Haddad Novak Tanaka Moreau Silva Okafor".split()
_STREETS = "Elm Harbour Canal Mill Orchard Quarry".split()


@dataclass
class Ticket:
    """One customer's request, and the shop's tools as they act on it."""

    id: str
    customer: str
    request: str
    order: str
    details: str
    wanted: str
    calls: int = 0
    done: set[str] = field(default_factory=set)

    @property
    def solved(self) -> bool:
        return self.wanted in self.done

    @property
    def open(self) -> bool:
        return not self.solved and self.calls < _PATIENCE

    def call(self, tool: str, arguments: Mapping[str, str]) -> str:
        """Run a tool, and return its result."""
        self.calls += 1
        if arguments.get("order") != self.order:
            return "Error: order not found"
        if tool == "find_order":
            return self.details
        needed = _NEEDS[self.wanted]
        if tool == needed or (tool == self.wanted and needed in self.done):
            self.done.add(tool)
            return "Done."
        return "Error: not allowed for this order"


def tickets(count: int, seed: int | str = 0, *, prefix: str = "ticket") -> Iterator[Ticket]:
    """Yield requests from as many customers."""
    rng = random.Random(f"{prefix} {seed}")
    for number in range(1, count + 1):
        wanted = "refund" if number <= _ALIKE else rng.choice(list(_NEEDS))
        item, order = rng.choice(_ITEMS), f"A{rng.randrange(1000, 10_000)}"
        name = f"{rng.choice(_GIVEN_NAMES)} {rng.choice(_FAMILY_NAMES)}"
        yield Ticket(
            id=f"{prefix}-{number}",
            customer=f"c-{rng.randrange(100_000, 1_000_000)}",
            request=_REQUESTS[wanted][number % 2].format(item=item, order=order),
            order=order,
            details=f"One {item} for {name}, {rng.randrange(2, 99)} {rng.choice(_STREETS)} Road.",
            wanted=wanted,
        )


def scripted_model(prompt: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Stand in for an LLM: return the next tool and its arguments, from the prompt alone.

    The prompt is the request, then any recalls and a line `call -> result` for each call so far.
    """
    request, text = prompt[0], "\n".join(prompt)
    results = dict(re.findall(r"(?m)^(\w+)\(.*\) -> (.*)", text))
    wanted = next(tool for tool in _NEEDS if tool in request)
    advised = re.findall(r"(?m)^## Next step: .* called (\w+) next", text)[-1:]
    guesses = random.Random(request).sample(_GUESSES, len(_GUESSES))
    if any(results.get(guess) == "Done." for guess in guesses):
        tool = wanted
    else:
        tool = next(t for t in (*advised, "find_order", wanted, *guesses) if t not in results)
    return tool, {"order": re.findall(r"A\d{4}", request)[0]}


def _chat(ticket: Ticket) -> dict[str, Any]:
    """Serve a ticket without memory, and return its log in the form of OpenAI's chat API."""
    prompt = [ticket.request]
    messages: list[dict[str, Any]] = [{"role": "user", "content": ticket.request}]
    while ticket.open:
        tool, arguments = scripted_model(prompt)
        result, id = ticket.call(tool, arguments), f"call-{ticket.calls}"
        prompt.append(f"{tool_action(tool, arguments)} -> {result}")
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": id, "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": result})
    return {"id": ticket.id, "user": ticket.customer, "messages": messages}


def _write_logs(chats: Path, ratings: Path) -> None:
    if taken := [path for path in (chats, ratings) if path.exists()]:
        sys.exit(f"{taken[0]} exists. Run this in an empty folder.")
    past = list(tickets(40, prefix="chat"))
    chats.write_text("".join(json.dumps(_chat(ticket)) + "\n" for ticket in past), "utf-8")
    with ratings.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "success"), *((t.id, t.solved) for t in past)])
    print(f"Wrote {len(past)} chats to {chats}, and their ratings to {ratings}.")


if __name__ == "__main__":
    _write_logs(Path("chats.jsonl"), Path("ratings.csv"))
