"""The sink with the real SDK and OTLP exporters, against a receiver on loopback."""

import asyncio
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import baggage, context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from memcon_adapters import otel
from memcon_async import BuiltinBackend, MemCon
from tests.runtime.helpers import ListBackend, play


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.set()
        self.server.answering.wait(60)
        self.server.bodies.append((self.path, body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Collector(HTTPServer):
    """The receiver, and an application's providers that export to it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.asked, self.answering = [], threading.Event(), threading.Event()
        self.answering.set()
        self.tracing = TracerProvider()
        self.tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{self.url}/traces")))
        exporter = OTLPMetricExporter(f"{self.url}/metrics")
        self.metering = MeterProvider([PeriodicExportingMetricReader(exporter)])
        self.providers = {"tracer_provider": self.tracing, "meter_provider": self.metering}

    def _decoded(self, kind, request):
        return [request.FromString(body) for path, body in self.bodies if path.endswith(kind)]

    def spans(self, name=None):
        self.tracing.force_flush()
        requests = self._decoded("traces", ExportTraceServiceRequest)
        scopes = [s for r in requests for rs in r.resource_spans for s in rs.scope_spans]
        return [span for scope in scopes for span in scope.spans if name in (None, span.name)]

    def metrics(self):
        self.metering.force_flush()
        [resource] = self._decoded("metrics", ExportMetricsServiceRequest)[-1].resource_metrics
        found = [metric for scope in resource.scope_metrics for metric in scope.metrics]
        return {m.name: getattr(m, m.WhichOneof("data")).data_points for m in found}


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Collector() as collector:
        serving = threading.Thread(target=collector.serve_forever, args=[0.01])
        serving.start()
        yield collector
        collector.answering.set()
        collector.tracing.shutdown()
        collector.metering.shutdown()
        collector.shutdown()
        serving.join()


@pytest.fixture
async def memcon():
    async with MemCon.open(":memory:", policy="fixed:deep") as memcon:
        await play(memcon, "wash the okapi", "wash okapi 1", id="old")
        yield memcon


def attributes(message):
    def plain(value):
        held = getattr(value, value.WhichOneof("value"))
        return [plain(item) for item in held.values] if hasattr(held, "values") else held

    return {pair.key: plain(pair.value) for pair in message.attributes}


async def test_spans_are_under_each_callers_own_trace_and_hold_no_text(memcon, collector, caplog):
    async def agent(name):
        with collector.tracing.get_tracer("app").start_as_current_span(name):
            await play(memcon, "wash the okapi", "wash okapi 2", id=name)

    names = [f"agent{n}" for n in range(8)]
    async with otel.instrument(memcon, **collector.providers):
        await asyncio.gather(*map(agent, names))
    for name in names:
        [root] = collector.spans(name)
        children = {s.name: s for s in collector.spans() if s.parent_span_id == root.span_id}
        assert set(children) == {
            "memcon.episode.started",
            "memcon.decision.made",
            "search_memory",
            "create_memory",
            "memcon.policy.updated",
        }
        for span in children.values():
            assert span.trace_id == root.trace_id
            assert root.start_time_unix_nano < span.end_time_unix_nano < root.end_time_unix_nano
            assert span.start_time_unix_nano < span.end_time_unix_nano
            assert attributes(span)["memcon.episode_id"] == name
            assert attributes(span)["gen_ai.memory.store.id"] == "default"
            assert "session.id" not in attributes(span)
        search = attributes(children["search_memory"])
        assert search["gen_ai.operation.name"] == "search_memory"
        assert search["openinference.span.kind"] == "RETRIEVER"
        assert search["langfuse.observation.type"] == "retriever"
        assert search["gen_ai.memory.record.count"] == len(search["memcon.recalled"]) > 0
        assert search["retrieval.documents.0.document.id"] == search["memcon.recalled"][0]
        decision = children["memcon.decision.made"]
        assert attributes(decision)["memcon.action"] == "deep"
        assert [x.span_id for x in children["memcon.policy.updated"].links] == [decision.span_id]
    assert not any(b"okapi" in body for _, body in collector.bodies)
    assert caplog.text == ""


async def test_text_goes_out_on_request(memcon, collector):
    async with otel.instrument(memcon, text=True, **collector.providers):
        recall, _ = await play(memcon, "wash an okapi, password=hunter22")
    [search] = map(attributes, collector.spans("search_memory"))
    query = "wash an okapi, password=[redacted]"
    assert search["gen_ai.memory.query.text"] == search["input.value"] == query
    assert search["output.value"] == recall.text
    content = search["retrieval.documents.0.document.content"]
    assert "wash okapi 1" in content
    assert json.loads(search["gen_ai.memory.records"]) == [{"id": "old", "content": content}]


async def test_the_session_is_the_callers_or_else_the_episode(memcon, collector):
    async with otel.instrument(memcon, **collector.providers):
        await play(memcon, "wash", id="alone")
        token = context.attach(baggage.set_baggage("session.id", "theirs"))
        await play(memcon, "wash")
        context.detach(token)
    sessions = [attributes(span)["session.id"] for span in collector.spans("search_memory")]
    assert sessions == ["alone", "theirs"]


async def test_changes_are_named_by_the_memory_conventions(memcon, collector):
    async with otel.instrument(memcon, **collector.providers):
        await memcon.remember("Rinse first.")
        await memcon.retire("old")
        await memcon.maintain("consolidate")
        await memcon.prune(older_than_s=60)
        await memcon.erase("default")
    spans = [(s.name, attributes(s).get("gen_ai.memory.record.count")) for s in collector.spans()]
    assert spans == [
        ("upsert_memory", 1),
        ("update_memory", None),
        ("upsert_memory", 0),
        ("delete_memory", 0),
        ("delete_memory", 2),
    ]


async def test_metrics_add_up_and_are_those_of_the_docs(collector, caplog):
    class Deaf(ListBackend):
        async def search(self, query):
            raise OSError

    backends = [BuiltinBackend(), Deaf()]
    async with MemCon.open(":memory:", policy="fixed:deep", backends=backends) as memcon:
        async with otel.instrument(memcon, **collector.providers), memcon.events(buffer=1):
            played = [await play(memcon, "wash the mug", success=won) for won in (True, False)]
            async with memcon.episode("wash the mug") as episode:
                await episode.record_usage(input_tokens=70, output_tokens=5)
                last = await episode.finish(success=False)
        dropped = (await memcon.health()).dropped_events
    metrics = collector.metrics()

    def by(name, key):
        return {attributes(point)[key]: point.as_int for point in metrics[name]}

    assert set(metrics) == set(re.findall(r"(?m)^ +(\S+):", otel.__doc__.split("Metrics, ")[1]))
    assert by("memcon.episodes", "memcon.success") == {True: 1, False: 2}
    assert last.reward < 0
    rewards = sum(outcome.reward for _, outcome in played) + last.reward
    assert metrics["memcon.reward"][0].as_double == pytest.approx(rewards)
    assert by("memcon.decisions", "memcon.action") == {"deep": 2}
    assert by("memcon.model.tokens", "gen_ai.token.type") == {"input": 70, "output": 5}
    assert sum(point.sum for point in metrics["memcon.recall.tokens"]) == played[1][0].tokens > 0
    timed = {attributes(p)["memcon.event"]: p.count for p in metrics["memcon.operation.duration"]}
    assert timed["retrieval.completed"] == 2
    assert by("memcon.errors", "error.type") == {"OSError": 2}
    assert set(by("memcon.mailbox.depth", "memcon.mailbox")) == {
        "controller",
        "journal",
        "episodes",
    }
    assert metrics["memcon.events.dropped"][0].as_int == dropped > 0
    failure = collector.spans("memcon.backend.failed")[0]
    assert failure.status.code == failure.status.STATUS_CODE_ERROR
    assert not [log for log in caplog.records if log.name.startswith("opentelemetry")]


async def test_metrics_of_recalls_carry_the_agent_and_their_series_stay_few(memcon, collector):
    async with otel.instrument(memcon, **collector.providers), memcon.episode("a brief") as episode:
        for number in range(70):
            await episode.recall(agent=f"worker-{number}")
    metrics = collector.metrics()
    for name in ("memcon.decisions", "memcon.recall.tokens", "memcon.operation.duration"):
        agents = {attributes(point).get("gen_ai.agent.name") for point in metrics[name]} - {None}
        assert agents == {"_OTHER", *(f"worker-{number}" for number in range(64))}


async def test_a_dead_collector_holds_up_neither_agents_nor_leaving(memcon, collector, caplog):
    collector.answering.clear()
    blocking = TracerProvider()
    exporter = OTLPSpanExporter(f"{collector.url}/traces", timeout=60)
    blocking.add_span_processor(SimpleSpanProcessor(exporter))
    async with otel.instrument(memcon, tracer_provider=blocking, drain_s=0.05):
        await play(memcon, "wash the okapi")
        assert await asyncio.to_thread(collector.asked.wait, 30)
        for _ in range(20):
            recall, _ = await play(memcon, "wash the okapi")
            assert recall.experiences
    assert collector.bodies == []  # The first export is still waiting for its answer.
    assert "sink.abandoned" in caplog.text
    collector.answering.set()
    for thread in threading.enumerate():
        if thread.name == "memcon-otel":
            thread.join()
    blocking.shutdown()
