"""Prometheus metrics and OpenTelemetry spans. Neither holds a message, a name or a credential."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opentelemetry import propagate, trace
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily

from trimtab.errors import needs_extra
from trimtab.recovery import Exchange, Recovery

_COUNTS = {
    "calls": "Calls to a model.",
    "changed": "Calls whose request was changed, or in observe mode would have been.",
    "compactions": "Compactions.",
    "overflows": "Requests that the upstream refused as too big.",
    "retries": "Second attempts.",
    "served_calls": "Calls to Trimtab's own tools that it answered.",
    "failures": "Failures of the store or the engine that a call survived.",
    "refusals": "Calls that were refused without being sent.",
    "provider_errors": "Errors from the upstream, and streams that ended early.",
    "fitted_tokens": "Input tokens after fitting, by our own count.",
    "input_tokens": "Input tokens that the upstream reported.",
    "cached_tokens": "Input tokens that the upstream served from its cache.",
    "output_tokens": "Output tokens that the upstream reported.",
}
# From an ordinary call, at about a millisecond, to one that waits for a summariser.
_FIT_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 20)


class Monitor:
    def __init__(self, recovery: Recovery) -> None:
        self._recovery, self._registry = recovery, CollectorRegistry()
        self._tracer = trace.get_tracer("trimtab")
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.fit_seconds = Histogram(
            "trimtab_fit_seconds", "Time to fit a request.", buckets=_FIT_BUCKETS, registry=self._registry
        )
        self._open = Gauge("trimtab_open_calls", "Calls in progress.", registry=self._registry)
        held = Gauge("trimtab_conversations_in_memory", "Conversations in this process.", registry=self._registry)
        held.set_function(lambda: recovery.context.conversations_in_memory)

    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, meaning in _COUNTS.items():
            yield CounterMetricFamily(f"trimtab_{name}", meaning, self._recovery.counts[name])

    def text(self) -> bytes:
        return generate_latest(self._registry)

    @contextmanager
    def call(self, exchange: Exchange, headers: dict[str, str]) -> Iterator[None]:
        """One span for a whole call, under the caller's own trace."""
        parent = propagate.extract(headers) if "traceparent" in headers else None
        span = self._tracer.start_span("trimtab.call", parent, trace.SpanKind.SERVER)
        self._open.inc()
        try:
            yield
        except Exception as error:
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
        finally:
            self._open.dec()
            if span.is_recording():
                _describe(span, exchange)
            span.end()


def _describe(span: trace.Span, exchange: Exchange) -> None:
    found: dict[str, str | int | None] = {
        "gen_ai.request.model": str(exchange.body.get("model"))[:200],
        "trimtab.retried": exchange.retried,
        "trimtab.fitted": exchange.fitted is not None,
    }
    if fitted := exchange.fitted:
        report = fitted.report
        found |= {f"trimtab.{name}": getattr(report, name) for name in ("call", "tokens", "window", "compacted")}
    if outcome := exchange.outcome:
        found["gen_ai.usage.input_tokens"] = outcome.input_tokens
        found["gen_ai.usage.cache_read.input_tokens"] = outcome.cached_tokens
        found["gen_ai.usage.output_tokens"] = outcome.output_tokens
        if outcome.error:
            span.set_status(trace.StatusCode.ERROR, outcome.error)
    span.set_attributes({name: value for name, value in found.items() if value is not None})


def start_exporting() -> Callable[[], None]:
    """Send spans to the collector that the standard variables name, if any. Call the result to flush them."""
    if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT") for part in ("", "TRACES_")):
        return lambda: None
    with needs_extra("otel"):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    name = os.environ.get("OTEL_SERVICE_NAME", "trimtab")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider.shutdown
