"""A conversation in terms that suit every framework. Nothing here does I/O."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

from memcon_async import UsageError, terms
from memcon_async.messages import Call, Media, Result, Said, read_parts

EPISODE_KEY = "memcon_episode_id"
NOTE_KEY = "memcon"

_ID = re.compile("[0-9a-f]{16,32}")
_TURNS_CARRIED = 20
_FILLERS = frozenset(
    terms(
        "hi hello hey thanks thank you bye yes yeah yep no nope ok okay sure fine good great right "
        "correct please proceed continue confirm confirmed go ahead do sounds all now again s "
        "si sí por favor gracias oui merci ja bitte danke sim obrigado да спасибо"
    )
    + terms("on it that")  # Alone, such words are terms.
)


@dataclass(frozen=True, slots=True)
class Note:
    """What is known of a model's reply. A history holds only its mark: the first four fields.

    Attributes:
        outputs: The ids of the reply's calls that only deliver a structured answer.
        context: A digest of which notes had memory in the request, if any had.
        heard: The message id of the user's latest turn in the episode, if that is known.
        memory: What was added to the request that the reply answers.
        lost: Its memory, if it had any, has been erased or is someone else's.
        scope: With `user`, whose it is. Only a history from release 0.2 says so.
    """

    id: str
    episode: str | None = None
    outputs: Sequence[str] = ()
    context: str | None = None
    agent: str | None = None
    heard: str | None = None
    memory: str = ""
    tokens: int = 0
    lost: bool = False
    scope: str | None = None
    user: str | None = None

    def mark(self) -> dict[str, Any]:
        """Return what to leave in the reply's metadata, which a browser may be sent."""
        ids = {"id": self.id, "episode": self.episode, "context": self.context}
        return {name: it for name, it in (ids | {"outputs": list(self.outputs)}).items() if it}

    @classmethod
    def within(cls, metadata: object) -> "Note | None":
        """Read a mark. A history may have been to a browser and back, so a bad one is ignored."""
        data = metadata.get(NOTE_KEY) if isinstance(metadata, Mapping) else None
        if not (isinstance(data, Mapping) and _ID.fullmatch(str(data.get("id")))):
            return None
        known = {name: data[name] for name in cls.__slots__ if name in data}
        kinds = {"tokens": int, "outputs": list}
        sound = all(isinstance(value, kinds.get(name, str)) for name, value in known.items())
        return cls(**known) if sound else None


@dataclass(frozen=True, slots=True)
class Entry:
    """A user's message, one whole reply of a model, or one tool's result.

    Attributes:
        role: `"guard"` is a guardrail's reason for refusing the answer before it. `"other"` is
            anything else that is sent as a user's message, though no user said it.
        id: Of a tool's result, the call's id. Of a message, its own if the framework gives one.
        place: How the adapter finds the message again. `None` if it can take no more text.
        by_model: Of a reply with no note, whether it is known not to be the caller's prefill.
        reason: Of a tool's result, why a person or a guardrail did not let the call run.
    """

    role: Literal["user", "assistant", "tool", "guard", "other"]
    text: str = ""
    id: str | None = None
    place: Any = None
    failed: bool = False
    calls: Mapping[str, Call] = field(default_factory=dict)
    note: Note | None = None
    by_model: bool = False
    reason: str = ""

    @classmethod
    def read(cls, message: Mapping[str, Any], place: Any = None) -> "Entry":
        """Read a message or one result that is plain data, in any form that can be imported."""
        key, events = "parts" if "parts" in message else "content", list[object]()
        apart = isinstance(message.get(key), list) and message.get("role") != "tool"
        for piece in [{**message, key: [part]} for part in message[key]] if apart else [message]:
            with suppress(UsageError):  # A part of a new kind must not hide the others.
                events += read_parts(piece)
        calls = {it.id: it for it in events if isinstance(it, Call) and it.id}
        for it in events:
            if isinstance(it, Result) and not calls:
                return cls("tool", it.text, it.id, place, it.failed)
        said = (it.text for it in events if isinstance(it, Said) and not isinstance(it, Media))
        by_user = message.get("role") == "user"
        return cls("user" if by_user else "assistant", "\n".join(said), place=place, calls=calls)

    def data(self) -> dict[str, Any]:
        """Return an entry of `outline` as JSON data."""
        calls = {id: [call.tool, call.arguments] for id, call in self.calls.items()}
        note = self.note and self.note.mark()
        return {"role": self.role, "text": self.text, "calls": calls, NOTE_KEY: note}

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> "Entry":
        calls = {id: Call.of(*call) for id, call in data["calls"].items()}
        return cls(data["role"], data["text"], calls=calls, note=Note.within(data))


def joined(text: str, memory: str) -> str:
    return f"{text}\n\n{memory}" if text else memory


def is_program(caller: object) -> bool:
    """Whether a call's `caller` is code that the model wrote, which will parse the result."""
    kind = caller.get("type") if isinstance(caller, Mapping) else getattr(caller, "type", None)
    return kind not in (None, "direct")


def tool_names(tools: Iterable[Any]) -> list[str]:
    """Name a request's tools, which are objects with a name, or any provider's definitions."""

    def name(tool: Any) -> object:
        if not isinstance(tool, Mapping):
            return getattr(tool, "name", None) or getattr(tool, "__name__", None)
        return tool.get("function", tool).get("name") or tool.get("type")

    return [found for found in map(name, tools) if isinstance(found, str) and found]


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def prefixes(entries: Sequence[Entry]) -> list[str]:
    """Return a digest of what comes before each entry, and last that of all of them.

    A front end may respell a result or a reply's white space, but it keeps the ids of calls.
    """
    digests = [""]
    for entry in entries:
        said = entry.id if entry.role == "tool" else [*entry.calls] or "".join(entry.text.split())
        digests.append(digest(digests[-1], entry.role, said))
    return digests


def notes(entries: Sequence[Entry]) -> dict[str, Note]:
    return {entry.note.id: entry.note for entry in entries if entry.note}


def placed(entries: Sequence[Entry]) -> list[tuple[Entry, Note]]:
    """Pair each note that has memory with the entry that takes it: the one before its reply."""
    pairs: dict[str, tuple[Entry, Note]] = {}
    for before, reply in pairwise(entries):
        if reply.note and reply.note.memory and before.place is not None:
            pairs.setdefault(reply.note.id, (before, reply.note))
    return list(pairs.values())


def context(given: Sequence[str]) -> str | None:
    return digest(*given) if given else None


def stale(entries: Sequence[Entry]) -> list[Entry]:
    """Return the replies that were made with memory in view which has since been lost."""
    if not any(note.lost for note in notes(entries).values()):
        return []
    sent = {note.id for _, note in placed(entries)}
    given, found = dict[str, None](), []
    for entry in entries:
        if note := entry.note:
            given.update({note.id: None} if note.id in sent else {})
            found += [entry] * (note.context not in (None, context([*given])))
    return found


def last_note(entries: Sequence[Entry]) -> Note | None:
    return next((entry.note for entry in reversed(entries) if entry.note), None)


def after(past: Sequence[Entry], entries: Sequence[Entry]) -> list[Entry]:
    """Return a conversation from its outline so far and a request, which may repeat some of it."""
    repeated, end = notes(entries), 0
    for number, entry in enumerate(past):
        if entry.note and entry.note.id in repeated:
            break
        end = number + 1 if entry.note else end
    return [*past[:end], *entries]


def unanswered(entries: Sequence[Entry]) -> int:
    """Return where the entries start that follow the last reply."""
    replies = (n + 1 for n in reversed(range(len(entries))) if entries[n].role == "assistant")
    return next(replies, 0)


def last_reply(entries: Sequence[Entry]) -> Entry | None:
    return next((entry for entry in reversed(entries) if entry.role == "assistant"), None)


def since_bare_reply(entries: Sequence[Entry]) -> list[Entry]:
    """Leave out all up to the last reply that has no note and that a user has answered."""
    said = max((n for n, entry in enumerate(entries) if entry.role == "user"), default=0)
    bare = (n + 1 for n in range(said) if entries[n].role == "assistant" and not entries[n].note)
    return list(entries[max(bare, default=0) :])


def is_opening(entries: Sequence[Entry]) -> bool:
    """Whether nothing that the user said has been answered."""
    return all(entry.role != "user" for entry in entries[: unanswered(entries)])


def paused(entries: Sequence[Entry]) -> bool:
    """Whether the last reply made a call that has no result yet."""
    start = unanswered(entries)
    return start > 0 and bool(entries[start - 1].calls.keys() - {e.id for e in entries[start:]})


def is_turn(entry: Entry) -> bool:
    """Whether it is something that a user said, or an answer to that."""
    return entry.role in ("user", "assistant") and not entry.calls and bool(entry.text.strip())


def stands_alone(request: str) -> bool:
    """Tell a request from a greeting, or from a reply such as "Yes, please"."""
    return not _FILLERS.issuperset(terms(request[:1000]))


def earlier_turns(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Note | None]]:
    """Yield the last few answered turns, newest first, each with its answer's note."""
    note, left = None, _TURNS_CARRIED
    for entry in reversed(entries[: unanswered(entries)]):
        note = entry.note or note
        if left and is_turn(entry):
            left -= 1
            yield entry, note


def outline(entries: Sequence[Entry]) -> list[Entry]:
    """Return what must be kept of a conversation whose history stays with the provider."""
    kept, start = [], len(entries) - 1
    for _ in range(_TURNS_CARRIED):
        start = next((n for n in reversed(range(start)) if is_turn(entries[n])), 0)
    for number, entry in enumerate(entries):
        if number == len(entries) - 1 or (number >= start and is_turn(entry)):
            kept.append(replace(entry, place=None))
        elif entry.note and entry.note.memory:
            kept.append(Entry("assistant", note=entry.note))
    return kept
