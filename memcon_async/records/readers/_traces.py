"""Spans, gathered into one record for each conversation.

A conversation's spans may lie anywhere in the files, so all are held until the end. Each model
call repeats the history, so equal events are held once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.records.readers._conversation import (
    Call,
    Conversation,
    Event,
    Passed,
    Pending,
    Result,
    Said,
    is_reply,
)
from memcon_async.records.readers._spans import Span, read_spans
from memcon_async.records.readers._values import Fields

_EVENTS_COMPARED = 16
"""A span with too many attributes loses the start of its history, but keeps more than this."""
_NO_CONTENT = (
    "its model calls hold no messages: have the instrumentation capture message content on "
    "spans, in OpenInference's or the latest GenAI conventions"
)


class Traces:
    """Takes spans in any order, and then gives their conversations."""

    def __init__(self, passed: Counter[str]) -> None:
        self._passed = passed
        self._traces: defaultdict[str, dict[str, Span]] = defaultdict(dict)
        self._events: dict[Event, Event] = {}

    def take(self, given: Fields, place: object) -> bool:
        """Keep a record's spans, or return `False` if it has another form."""
        spans = read_spans(given)
        for span in spans or ():
            span.asked, span.answered = self._held(span.asked), self._held(span.answered)
            span.place, self._traces[span.trace][span.id] = place, span
        return spans is not None

    def records(self) -> Iterator[tuple[Any, dict[str, Any] | str]]:
        """Yield each conversation's first place, with its record or its fault."""
        chats: defaultdict[tuple[str, str | None], list[Span]] = defaultdict(list)
        for trace, spans in self._traces.items():
            told = _in_context(spans)
            self._passed["trace with no call to a model or a tool"] += not told
            for span in sorted(told, key=lambda span: span.start):
                chats[span.conversation or trace, span.user].append(span)
        if self._traces and not chats:
            [span, *_] = next(iter(self._traces.values())).values()
            yield span.place, "no trace has a span of a model call that holds its messages"
        for told in _continued(chats.values()):
            first = told[0]
            try:
                chat = _conversation(told)
            except UsageError as error:
                faulty = next((span for span in told if span.fault), first)
                yield faulty.place, f"trace {faulty.trace:.32}: {error}"
                continue
            record = {"id": first.conversation or first.trace, "created_at": first.start or None}
            traces = list(dict.fromkeys(span.trace for span in told))
            yield first.place, record | {"user": first.user, "trace_ids": traces, "messages": chat}

    def _held(self, events: Sequence[Event]) -> list[Event]:
        self._passed.update(event.kind for event in events if isinstance(event, Passed))
        return [self._events.setdefault(it, it) for it in events if not isinstance(it, Passed)]


def _continued(chats: Iterable[list[Span]]) -> Iterator[list[Span]]:
    """Join each trace that names no conversation to the one whose history it was sent.

    With no span around them, each of a conversation's model calls is a trace of its own.
    """
    joined: list[list[Span]] = []
    ends: defaultdict[object, list[list[Span]]] = defaultdict(list)
    for spans in sorted(chats, key=lambda spans: min(span.start for span in spans)):
        calls = [span for span in spans if span.asked and not (span.conversation or span.in_tool)]
        waiting = calls and ends.get(_history(calls[0].user, calls[0].asked))
        if not (chat := waiting.pop() if waiting else []):
            joined.append(chat)
        chat += spans
        if calls and calls[-1].answered:
            ends[_history(calls[-1].user, [*calls[-1].asked, *calls[-1].answered])].append(chat)
    return (sorted(chat, key=lambda span: span.start) for chat in joined)


def _history(user: str | None, events: Sequence[Event]) -> object:
    """Return a key for whose conversation it is and how it went, up to the model's last reply."""
    told = (
        it for it in events[: _past(events)] if not (isinstance(it, Said) and it.role == "system")
    )
    return user, *[*map(_known_as, told)][-_EVENTS_COMPARED:]


def _known_as(event: Event) -> Event:
    """A call may have one id in the model's reply, and another or none in the history."""
    return event._replace(id=None) if isinstance(event, Call) else event


def _past(events: Sequence[Event]) -> int:
    """Return how many events come up to and with the model's last reply."""
    own = (n for n, it in enumerate(events, 1) if isinstance(it, Call) or is_reply(it))
    return max(own, default=0)


def _in_context(spans: Mapping[str, Span]) -> list[Span]:
    """Return a trace's spans that tell of a conversation, with what their ancestors say of them."""
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for id, span in spans.items():
        children[span.parent if span.parent in spans else None].append(id)
    order = children[None]
    for id in order:  # It grows, parents first.
        order += children[id]
    if len(order) < len(spans):
        spans[min(spans.keys() - order)].fault = "a span is its own ancestor"
    pairs = [(spans[id], spans[up]) for id in order if (up := spans[id].parent) in spans and up]
    for span, parent in pairs:
        span.conversation = span.conversation or parent.conversation
        span.user, span.agent = span.user or parent.user, span.agent or parent.agent
        span.under_messages = parent.under_messages or bool(parent.asked)
        span.in_tool = parent.in_tool or parent.tool is not None
    for span, parent in reversed(pairs):  # An agent's span repeats its model calls' messages.
        parent.wraps_messages |= not parent.tool and (span.wraps_messages or bool(span.asked))
    told = [
        span
        for span in spans.values()
        if span.tool
        or span.fault
        or ((span.asked or span.answered or span.is_model_call) and not span.wraps_messages)
    ]
    # What one span says of itself holds for its siblings, bar those of another conversation.
    if len(named := {span.conversation for span in spans.values()} - {None}) == 1:
        for span in spans.values():
            [span.conversation] = named
    users: defaultdict[str | None, set[str | None]] = defaultdict(set)
    for span in spans.values():
        users[span.conversation] |= {span.user} - {None}
    for span in told:
        if len(users[span.conversation]) == 1:
            [span.user] = users[span.conversation]
    return told


def _conversation(spans: Sequence[Span]) -> Conversation:
    if fault := next((span.fault for span in spans if span.fault), None):
        raise UsageError(fault)
    lost = (it.unread and not (it.asked or it.under_messages or it.in_tool) for it in spans)
    if any(lost) or not any(span.asked for span in spans):
        raise UsageError(_NO_CONTENT)
    chat, unrun = Conversation(), Pending()
    seen: Counter[Event] = Counter()
    several = len({span.agent for span in spans} - {None}) > 1
    heard: set[str] = set()

    def add(event: Event, span: Span) -> None:
        seen[_known_as(event)] += 1
        # What a tool says to a model of its own is not the user's conversation.
        if not (span.in_tool and isinstance(event, Said)):
            chat.add(event, span.agent if several else None)
        if isinstance(event, Call):
            unrun.add(event, {} if event.is_answer else chat.steps[-1], chat.turn)

    for span in spans:
        if span.tool:
            made, outcome = span.tool
            if (step := unrun.take(made.id, made.tool)) is None:
                add(made, span)
                step = unrun.take(made.id, made.tool) or {}
            # What the model was told stands, whether it is known yet or comes in the next span.
            step["observation"] = step.get("observation") or outcome.text
            step["failed"] = step.get("failed") or outcome.failed
            continue
        # A call may be sent all of the history, the end of it, or only what is new.
        past, sent = _past(span.asked), Counter[Event]()
        for number, event in enumerate(span.asked, 1):
            sent[key := _known_as(event)] += 1
            if sent[key] > seen[key]:
                add(event, span)
            elif number > past and isinstance(event, Result):
                seen[key] += chat.answer(event)
            elif number == len(span.asked) > past and span.trace not in heard:
                add(event, span)  # The user says the same again, in a turn of its own.
        heard.add(span.trace)
        for event in span.answered:
            add(event, span)
    return chat
