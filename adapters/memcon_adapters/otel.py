"""Events as OpenTelemetry spans and metrics, through the application's own providers.

    async with MemCon.open("memory.db") as memcon, otel.instrument(memcon):
        ...

Spans follow the GenAI memory conventions. Those are still in development, and the conventions
package has no constants for them, so the names are spelled out here. No span stays open while an
episode waits: the outcome's span links to its first 32 decisions, if this process made them.

Spans:
    search_memory: A recall.
    create_memory: A run, an insight or an import was stored.
    upsert_memory: `remember`, and consolidation.
    update_memory: `retire`, `restore` and forgetting, which archives.
    delete_memory: `prune`, `delete` and `erase`, which may be of one user and so deletes no store.
    memcon.<event>: Every other event but `backend.synced` and `events.dropped`.

Attributes of spans:
    memcon.event, memcon.schema_version, memcon.<field>: The event.
    gen_ai.*: As the conventions say. `gen_ai.memory.store.id` is the scope or `*`, and is on every
        span so that Langfuse's default filter keeps them all.
    openinference.span.kind, retrieval.documents.*: For Phoenix, checked with 20.26.1. A recall is
        a `RETRIEVER`, with its first 32 memories as documents.
    langfuse.observation.*: For Langfuse, and untested against it. A recall is a `retriever`, and a
        degraded one a `WARNING`.
    session.id: The caller's `session.id` baggage or, outside any trace, the episode's id.
    error.type: A failure's type. Its span has the error status.
    gen_ai.memory.query.text, gen_ai.memory.records, input.value, output.value and the documents'
        content: Only with `text=True`.

Metrics, none of which is split by scope or id, so that their series stay few. Those of recalls are
also split by `gen_ai.agent.name`, in which all but the first 64 agents are `_OTHER`:
    memcon.episodes: Finished episodes, by policy, holdout and success.
    memcon.reward: The sum of their rewards, by policy and holdout.
    memcon.decisions: A count, by policy and action.
    memcon.recall.tokens: A histogram, by action, holdout and degraded.
    memcon.model.tokens: From `record_usage`, by holdout and `gen_ai.token.type`.
    memcon.operation.duration: A histogram of seconds, by event and backend.
    memcon.errors: A count, by event, backend and `error.type`.
    memcon.mailbox.depth: A gauge, sampled each second, by mailbox.
    memcon.backend.lag: A gauge, sampled each second, by backend.
    memcon.events.dropped: A count over all readers.
"""

import asyncio
import json
from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from memcon_adapters._sink import forward
from memcon_async import Event, Health, MemCon, MissingExtraError, Recall

try:
    from opentelemetry import baggage, metrics, trace
except ImportError as error:
    raise MissingExtraError("OpenTelemetry", "otel") from error

__all__ = ["instrument"]

_NAME = "memcon_async"
_SAMPLE_EVERY_S = 1.0
_LINKED_EPISODES = 4096
_LINKS = 32
_AGENTS = 64
_DOCUMENTS = 32
"""Two attributes each, within the SDK's default limit of 128 a span."""

_OPERATIONS = {
    "retrieval.completed": "search_memory",
    "retrieval.skipped": "search_memory",
    "memory.stored": "create_memory",
    "memory.approved": "update_memory",
    "memory.retired": "update_memory",
    "memory.restored": "update_memory",
    "scope.pruned": "delete_memory",
    "scope.erased": "delete_memory",
}
_NO_SPAN = ("backend.synced", "events.dropped")
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)
_TOKENS = (0, 50, 100, 200, 400, 700, 1000, 2000, 4000, 8000)


@asynccontextmanager
async def instrument(
    memcon: MemCon,
    *,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
    text: bool = False,
    buffer: int = 16_384,
    drain_s: float = 5.0,
) -> AsyncIterator[None]:
    """Record spans and metrics for the length of an `async with` block.

    Each span is a child of the span that was current in the caller. It is made afterwards, in a
    thread, so even a processor that blocks on a dead collector delays no agent.

    Args:
        tracer_provider: The default is the global one; `meter_provider` likewise. The
            application sets them up, flushes them and shuts them down.
        text: Put tasks, queries and recalls on the spans. `erase` cannot reach those copies.
        buffer: How many events may wait before the oldest are dropped.
        drain_s: How long leaving the block waits for the last spans to reach the provider.
    """
    release = version("memcon-async")
    spans = _Spans(trace.get_tracer(_NAME, release, tracer_provider))
    meters = _Meters(metrics.get_meter(_NAME, release, meter_provider), await memcon.health())

    def handle(events: Sequence[Event]) -> None:
        for event in events:
            meters.count(event)
        for event in events:
            if event.name not in _NO_SPAN:
                # Processors, too, then see the caller's baggage. Other readers share the original.
                event.context.copy().run(spans.record, event)

    async def sample() -> None:
        while True:
            meters.sample(await memcon.health())
            await asyncio.sleep(_SAMPLE_EVERY_S)

    async with forward(memcon, handle, name="otel", text=text, buffer=buffer, drain_s=drain_s):
        sampler = asyncio.create_task(sample(), name="memcon-otel-sampler")
        try:
            yield
        finally:
            sampler.cancel()
            meters.sample(await memcon.health())


_ENDINGS = ("policy.updated", "episode.unrated", "episode.abandoned", "episode.expired")
_OUTCOMES = {True: "Succeeded", False: "Failed", None: "Unrated"}


class _Spans:
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer
        self._decisions: OrderedDict[str, list[trace.Link]] = OrderedDict()

    def record(self, event: Event) -> None:
        fields, operation = event.fields, _operation(event)
        episode_id = fields.get("episode_id", "")
        # An outcome may come days later, in another trace, so it links back to its decisions.
        ended = event.name in _ENDINGS
        end_ns = int(event.at * 1e9)
        span = self._tracer.start_span(
            operation or f"memcon.{event.name}",
            attributes=_attributes(event, operation),
            links=self._decisions.pop(episode_id, None) if ended else None,
            start_time=end_ns - int(fields.get("duration_ms", 0) * 1e6),
        )
        if error := _error(event):
            span.set_attribute("error.type", error)
            span.set_status(trace.StatusCode.ERROR)
        if event.name == "decision.made" and span.is_recording():
            links = self._decisions.setdefault(episode_id, [])
            if len(links) < _LINKS:
                links.append(trace.Link(span.get_span_context()))
            if len(self._decisions) > _LINKED_EPISODES:
                self._decisions.popitem(last=False)
        span.end(end_ns)


def _operation(event: Event) -> str | None:
    if event.name == "maintenance.completed":
        return "upsert_memory" if event.fields["action"] == "consolidate" else "update_memory"
    if event.name == "memory.stored" and event.fields.get("origin") == "user":
        return "upsert_memory"
    return _OPERATIONS.get(event.name)


def _error(event: Event) -> str | None:
    return "unavailable" if event.name == "retrieval.skipped" else event.fields.get("error")


def _attributes(event: Event, operation: str | None) -> dict[str, Any]:
    fields = event.fields
    searched = operation == "search_memory"
    ids = fields.get("recalled", ())
    count = len(ids) if searched else len(fields["archived"]) if "archived" in fields else None
    # Langfuse files a whole trace under any span's session, so ours must not replace the caller's.
    in_trace = trace.get_current_span().get_span_context().is_valid
    session = baggage.get_baggage("session.id") or (None if in_trace else fields.get("episode_id"))
    attributes = {
        "gen_ai.operation.name": operation,
        # On every span: Langfuse's SDK drops one that has no `gen_ai.*` attribute.
        "gen_ai.memory.store.id": fields.get("scope") or "*",
        "gen_ai.memory.record.id": fields.get("memory_id"),
        "gen_ai.memory.record.count": fields.get("count", count),
        "gen_ai.agent.name": fields.get("agent"),
        "openinference.span.kind": "RETRIEVER" if searched else "CHAIN",
        "langfuse.observation.type": "retriever" if searched else "span",
        "langfuse.observation.level": "WARNING" if fields.get("degraded") else None,
        "session.id": session,
        "memcon.event": event.name,
        "memcon.schema_version": event.version,
        **{f"memcon.{key}": _value(value) for key, value in fields.items()},
        **{f"retrieval.documents.{n}.document.id": id for n, id in enumerate(ids[:_DOCUMENTS])},
        **_text(event),
    }
    return {key: value for key, value in attributes.items() if value is not None}


def _value(value: object) -> object:
    """Return a field as an attribute, which cannot be a mapping or a list of mixed types."""
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return json.dumps(value) if isinstance(value, Mapping) else value


def _text(event: Event) -> dict[str, Any]:
    text = event.text
    attributes = {"input.value": text.get("query") or text.get("task") or text.get("insight")}
    contents = {event.fields["memory_id"]: text["insight"]} if "insight" in text else {}
    if recall := text.get("recall"):
        contents = _contents(recall)
        attributes |= {"gen_ai.memory.query.text": text["query"], "output.value": recall.text}
        for n, id in enumerate(event.fields["recalled"][:_DOCUMENTS]):
            attributes[f"retrieval.documents.{n}.document.content"] = contents.get(id)
    if contents:
        records = [{"id": id, "content": content} for id, content in contents.items()]
        attributes["gen_ai.memory.records"] = json.dumps(records, ensure_ascii=False)
    return attributes


def _contents(recall: Recall) -> dict[str, str]:
    contents = {recall.plan.id: "\n".join(recall.plan.steps)} if recall.plan else {}
    for run in recall.experiences:
        heading = f"{_OUTCOMES[run.success]}: {run.task}"
        steps = [f"{step.action} -> {step.observation}" for step in run.steps]
        contents[run.id] = "\n".join([heading, *steps])
    return contents | {insight.id: insight.text for insight in recall.insights}


class _Meters:
    """No attribute is a scope, an id or a goal type, of which there may be any number."""

    def __init__(self, meter: metrics.Meter, health: Health) -> None:
        self._episodes = meter.create_counter("memcon.episodes", "{episode}", "Finished episodes")
        # A reward may be negative, which neither a counter nor a histogram takes.
        self._reward = meter.create_up_down_counter("memcon.reward", "1", "Their rewards' sum")
        self._decisions = meter.create_counter("memcon.decisions", "{decision}", "The action mix")
        self._recalled = meter.create_histogram(
            "memcon.recall.tokens",
            "{token}",
            "The size of each recall",
            explicit_bucket_boundaries_advisory=_TOKENS,
        )
        self._model = meter.create_counter(
            "memcon.model.tokens", "{token}", "Finished episodes' usage, as given to record_usage"
        )
        self._duration = meter.create_histogram(
            "memcon.operation.duration",
            "s",
            "How long each operation took",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._errors = meter.create_counter("memcon.errors", "{error}", "Failures of any part")
        self._depth = meter.create_gauge("memcon.mailbox.depth", "{request}", "Unanswered requests")
        self._lag = meter.create_gauge("memcon.backend.lag", "{entry}", "Entries yet to follow")
        self._dropped = meter.create_counter(
            "memcon.events.dropped", "{event}", "Events that any slow reader missed"
        )
        self._dropped_so_far = health.dropped_events
        self._agents: set[str] = set()

    def count(self, event: Event) -> None:
        fields, who = event.fields, {}
        if agent := fields.get("agent"):
            if len(self._agents) < _AGENTS:
                self._agents.add(agent)
            who = {"gen_ai.agent.name": agent if agent in self._agents else "_OTHER"}

        def by(*keys: str) -> dict[str, Any]:
            return who | {f"memcon.{key}": fields[key] for key in keys if key in fields}

        named = {"memcon.event": event.name} | by("backend")
        if "duration_ms" in fields:
            self._duration.record(fields["duration_ms"] / 1000, named)
        if error := _error(event):
            self._errors.add(1, named | {"error.type": error})
        if event.name == "decision.made":
            self._decisions.add(1, by("policy", "action"))
        elif event.name == "retrieval.completed":
            self._recalled.record(fields["tokens"], by("action", "holdout", "degraded"))
        elif event.name == "policy.updated":
            self._episodes.add(1, by("policy", "holdout", "success"))
            self._reward.add(fields["reward"], by("policy", "holdout"))
            for kind in ("input", "output"):
                self._model.add(
                    fields[f"{kind}_tokens"], by("holdout") | {"gen_ai.token.type": kind}
                )

    def sample(self, health: Health) -> None:
        for mailbox, depth in health.mailboxes.items():
            self._depth.set(depth, {"memcon.mailbox": mailbox})
        for backend in health.backends:
            self._lag.set(backend.lag, {"memcon.backend": backend.name})
        self._dropped.add(health.dropped_events - self._dropped_so_far)
        self._dropped_so_far = health.dropped_events
