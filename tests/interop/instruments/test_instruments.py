"""Real frameworks with their instrumentations, each of which runs one task with a scripted model.

They need other versions of OpenTelemetry than the rest, so `FRAMEWORKS_PYTHON` names their own Python.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from model import INPUT_TOKENS, OUTPUT_TOKENS, Model

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
OFFICIAL = "with_openai.py opentelemetry.instrumentation.genai.openai"
TALK = [
    ("prompt", "run: ping relay"),
    ("model_response", "I will look."),
    ("model_response", "It said: no answer to ping relay"),
]


def command(loom, *arguments):
    done = subprocess.run([loom.binary, *arguments], env=loom.env, capture_output=True, check=False)
    return done.stdout.decode()


def run(loom, program, **settings):
    """The entries that a program leaves."""
    is_python = ".py" in program
    interpreter = os.environ["FRAMEWORKS_PYTHON"] if is_python else shutil.which("node")
    with Model(answers_whole=True) as model:
        env = {
            "HOME": str(loom.home),
            "PYTHONDONTWRITEBYTECODE": "1",
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "none",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "none",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{loom.url}/v1/traces",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"{loom.url}/v1/logs",
            "OTEL_SERVICE_NAME": "planner",
        }
        here = Path(__file__).parent
        subprocess.run([interpreter, *program.split()], cwd=here, env=env | settings, check=True)
        model.shutdown()
    entries = [json.loads(line) for line in command(loom, "export").splitlines()]
    assert {entry["source"] for entry in entries} == {"planner"}
    return sorted(entries, key=lambda entry: entry["seq"])


def talk(entries):
    said = [it for it in entries if it["event_type"] not in ("tool_call", "usage")]
    return [(it["event_type"], it["content"]) for it in said]


def tokens(entries):
    counts = ("input_tokens", "output_tokens")
    return sum(it.get("context", {}).get(name, 0) for it in entries for name in counts)


@pytest.mark.parametrize(
    ("program", "settings"),
    [
        ("with_langgraph.py", {}),
        ("with_openai_agents.py", {}),
        ("with_pydantic_ai.py", {}),
        ("with_strands.py", {}),
        ("with_strands.py", {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}),
        ("with_vercel_ai.js OpenTelemetry", {}),
        ("with_vercel_ai.js LegacyOpenTelemetry", {}),
        ("with_openai.py openinference.instrumentation.openai", {}),
        ("with_openai.py opentelemetry.instrumentation.openai", {}),
        (OFFICIAL, {CAPTURE: "SPAN_ONLY"}),
        (OFFICIAL, {CAPTURE: "SPAN_AND_EVENT"}),
    ],
)
def test_a_task_arrives_once_with_its_prompt_call_replies_and_tokens(loom, program, settings):
    entries = run(loom, program, **settings)
    assert talk(entries) == TALK
    [call] = [it for it in entries if it["event_type"] == "tool_call"]
    assert (call["content"], call["raw"]["output"]) == (
        "shell: ping relay",
        "no answer to ping relay",
    )
    assert tokens(entries) == 2 * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert "PROBLEM  otel" not in command(loom, "doctor")


def test_messages_that_come_only_as_logs_are_stored(loom):
    entries = run(loom, OFFICIAL, **{CAPTURE: "EVENT_ONLY"})
    assert talk(entries) == TALK
    assert tokens(entries) == 2 * (INPUT_TOKENS + OUTPUT_TOKENS)


@pytest.mark.parametrize("program", [OFFICIAL, "with_anthropic.py"])
def test_spans_without_words_give_only_their_tokens_and_the_doctor_says_so(loom, program):
    assert {entry["event_type"] for entry in run(loom, program)} == {"usage"}
    assert "with counts of tokens and no words" in command(loom, "doctor")
