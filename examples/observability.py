"""Decisions as JSON Lines and as OpenTelemetry spans, under the application's own trace.

Needs the `otel` extra and opentelemetry-sdk. To see the spans in Phoenix, Langfuse or any other
collector, also install opentelemetry-exporter-otlp-proto-http and pass the collector's URL:

    python examples/observability.py http://localhost:6006/v1/traces
"""

import asyncio
import sys
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from memcon_adapters import jsonl, otel
from memcon_async import MemCon


async def work(provider: TracerProvider) -> None:
    tracer = provider.get_tracer("operations-agent")
    async with (
        MemCon.open(":memory:", policy="fixed:medium") as memcon,
        jsonl.sink(memcon, "events.jsonl"),
        otel.instrument(memcon, tracer_provider=provider, text=True),
    ):
        for service in ["billing", "search"]:
            with tracer.start_as_current_span(f"restart {service}"):
                async with memcon.episode(f"restart the {service} service") as episode:
                    await episode.recall()
                    await episode.observe("drain the queue", "The queue is empty.")
                    await episode.observe("restart", "The service is up.")
                    await episode.finish(success=True)


def main() -> None:
    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    if len(sys.argv) > 1:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(sys.argv[1])))
    asyncio.run(work(provider))
    provider.shutdown()

    spans = kept.get_finished_spans()
    for root in (span for span in spans if span.parent is None):
        print(root.name)
        for span in (span for span in spans if span.parent == root.context):
            print(f"  {span.name}", span.attributes.get("memcon.recalled") or "")
    print("The last line of events.jsonl:", Path("events.jsonl").read_text().splitlines()[-1])


main()
