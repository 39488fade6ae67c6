"""OpenTelemetry's own exporter, set up by the environment as a user's would be."""

import json
from urllib.request import ProxyHandler, build_opener

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


def message(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def spans_of_a_run():
    provider, finished = TracerProvider(resource=Resource.create()), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(finished))

    def span(operation, attributes):
        attributes |= {"operation.name": operation, "conversation.id": "c1"}
        named = {f"gen_ai.{key}": value for key, value in attributes.items()}
        return provider.get_tracer("test").start_as_current_span(operation, attributes=named)

    chat = {
        "input.messages": message("user", "Is the relay up?"),
        "output.messages": message("assistant", "I will ping it."),
        "response.model": "m1",
        "usage.input_tokens": 12,
    }
    with span("invoke_agent", {}):
        with span("chat", chat):
            pass
        tool = {"tool.name": "ping", "tool.call.arguments": '{"host": "relay"}'}
        with pytest.raises(TimeoutError), span("execute_tool", tool):
            raise TimeoutError("no answer")
    return finished.get_finished_spans()


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_spans_arrive_and_a_repeated_export_adds_nothing(loom, monkeypatch, compression):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", loom.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    monkeypatch.setenv("OTEL_SERVICE_NAME", "planner")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "loom.project=edge")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    spans = spans_of_a_run()
    for _ in range(2):
        assert OTLPSpanExporter().export(spans) == SpanExportResult.SUCCESS

    with build_opener(ProxyHandler({})).open(f"{loom.url}/v1/entries?order=asc") as reply:
        prompt, response, call = entries = json.load(reply)["entries"]
    assert {(it["source"], it["session_id"], it["project"]) for it in entries} == {
        ("planner", "c1", "edge")
    }
    assert (prompt["event_type"], prompt["content"]) == ("prompt", "Is the relay up?")
    assert (response["content"], response["provenance"]["model"]) == ("I will ping it.", "m1")
    assert response["context"]["input_tokens"] == 12
    assert call["context"] == {"tool": "ping", "outcome": "failed", "failed": True, "files": []}
    assert call["raw"] == {"input": {"host": "relay"}, "output": "TimeoutError: no answer"}
