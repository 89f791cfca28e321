"""A trace span for each lap, where OpenTelemetry is in use."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Span = Callable[[int, dict[str, Any]], str | None]
"""Records a lap that began at a time in nanoseconds and ends now. Returns the span's id, if one was made."""
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


@contextmanager
def tracing(wanted: bool, name: str) -> Iterator[Span]:
    """Trace a run, to the collector that the usual variables name, or else through a program that embeds us."""
    has_collector = any(os.environ.get(variable) for variable in _ENDPOINTS)
    own = _exporting_provider() if wanted and has_collector else None
    # If nothing has loaded OpenTelemetry, nobody is listening, and loading it would only cost time.
    if not wanted or "opentelemetry.trace" not in sys.modules:
        yield lambda *_: None
        return
    from opentelemetry import trace

    tracer = (own or trace.get_tracer_provider()).get_tracer("agent_tui.loops")
    whole = tracer.start_span(f"loop {name}")

    def span(began: int, facts: dict[str, Any]) -> str | None:
        attributes = {f"loop.{key}": value for key, value in facts.items() if value is not None}
        lap = tracer.start_span("lap", trace.set_span_in_context(whole), attributes=attributes, start_time=began)
        lap.end()
        context = lap.get_span_context()
        return f"{context.trace_id:032x}-{context.span_id:016x}" if context.is_valid else None

    try:
        yield span
    finally:
        whole.end()
        if own:
            own.shutdown()


def _exporting_provider() -> Any:
    """Make a tracer provider that sends to the collector. Returns None if the packages for it are missing."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        print("agent-tui: No spans are sent, since the `otel` extra is not installed.", file=sys.stderr)
        return None
    provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME", "agent-tui")}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=3)))
    return provider
