"""The packages' examples, with the real frameworks and a scripted model, and the recording of chats."""

import json
import os
import shutil
import subprocess

import pytest
from installed import HERE, stored
from model import Model

ADAPTERS = [
    "with_langgraph.py",
    "with_langchain.py",
    "with_openai_agents.py",
    "with_pydantic_ai.py",
    "with_ai.ts",
    "with_ai.ts --stream",
]
PROMPT = "run: ping relay"
TURN = [
    ("prompt", PROMPT),
    ("model_response", "I will look."),
    ("tool_call", "shell: ping relay"),
    ("model_response", "It said: no answer to ping relay"),
]


def run(packages, env, example):
    """What it prints, and what its model was sent."""
    program, *flags = example.split()
    interpreter = os.environ["FRAMEWORKS_PYTHON"] if ".py" in program else shutil.which("node")
    with Model(answers_whole=True) as model:
        env = env | {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "none"}
        env |= {"PYTHONPATH": str(packages / "site"), "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        command = [interpreter, packages / program, PROMPT, *flags]
        printed = subprocess.check_output(command, env=env, text=True, timeout=120)
        model.shutdown()
    return printed, [json.dumps(request) for request in model.requests]


def story(entries):
    return [(entry["event_type"], entry["content"]) for entry in entries]


@pytest.mark.parametrize("example", ["quickstart.py", "quickstart.ts"])
def test_the_quick_start_prints_what_it_stored(loom, packages, example):
    printed, _ = run(packages, loom.env | {"LOOM_WRITE_DEADLINE": "30s"}, example)
    assert printed.startswith("Refunds over 200 euros need a second approval.\n<loom-memory>")
    assert "side door" in printed


@pytest.mark.parametrize("example", ADAPTERS)
def test_an_adapter_gives_the_lens_and_records_the_run(loom, packages, example):
    for user, text in [("u-1042", "Prefers the side door"), ("u-7", "Keeps a wombat")]:
        loom.run(loom.env, "append", "--source=crm", "--project=shop", f"--user={user}", text)
    printed, requests = run(packages, loom.env | {"LOOM_WRITE_DEADLINE": "30s"}, example)
    assert printed == "It said: no answer to ping relay\n"
    assert [(it.count("side door"), "wombat" in it) for it in requests] == [(1, False)] * 2
    assert "langgraph" in example or "Be brief." in requests[0]

    entries = stored(loom)[2:]
    assert story(entries) == TURN
    assert entries[2]["raw"]["output"] == "no answer to ping relay"
    whose = {(it["source"], it["project"], it["user_id"], it["session_id"]) for it in entries}
    assert whose == {("support", "shop", "u-1042", "chat-1")}


@pytest.mark.parametrize("example", ["with_pydantic_ai.py", "with_ai.ts"])
def test_an_agent_runs_on_while_the_server_is_away(loom, packages, example):
    printed, _ = run(packages, loom.env | {"LOOM_URL": "http://127.0.0.1:1"}, example)
    assert printed == "It said: no answer to ping relay\n"
    loom.run(loom.env, "queue", "flush")
    assert story(stored(loom)) == TURN


ARGUMENTS = {"command": "ping relay"}
FORMS = {
    "openai": [
        {
            "role": "assistant",
            "content": "I will look.",
            "tool_calls": [
                {"id": "c", "function": {"name": "shell", "arguments": json.dumps(ARGUMENTS)}}
            ],
        },
        {"role": "tool", "tool_call_id": "c", "content": "no answer"},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "text", "text": "I will look."},
                {"type": "tool_use", "id": "c", "name": "shell", "input": ARGUMENTS},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": "no answer"}],
        },
    ],
    "langchain.js": [
        {
            "lc": 1,
            "id": ["langchain_core", "messages", kind],
            "type": "constructor",
            "kwargs": fields,
        }
        for kind, fields in [
            (
                "AIMessage",
                {
                    "content": "I will look.",
                    "tool_calls": [{"id": "c", "name": "shell", "args": ARGUMENTS}],
                },
            ),
            ("ToolMessage", {"tool_call_id": "c", "content": "no answer"}),
        ]
    ],
    "langchain": [
        {
            "type": "ai",
            "content": "I will look.",
            "tool_calls": [{"id": "c", "name": "shell", "args": ARGUMENTS}],
        },
        {"type": "tool", "id": "m", "tool_call_id": "c", "content": "no answer"},
    ],
}


@pytest.mark.parametrize("machine", ["python", "typescript"], indirect=True)
def test_a_chat_is_recorded_once_from_any_form_however_it_grows(machine, loom):
    client = machine.client()
    start = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
    end = [{"role": "assistant", "content": TURN[-1][1]}, *[{"role": "user", "content": "yes"}] * 2]
    for name, middle in FORMS.items():
        client.record(start + middle[:1], session_id=name)
        client.record(start + middle + end, session_id=name)
        entries = [it for it in stored(loom) if it["session_id"] == name]
        assert story(entries) == [*TURN, ("prompt", "yes"), ("prompt", "yes")]
        assert entries[2]["raw"] == {"input": ARGUMENTS, "output": "no answer"}
    with client.fails("Rejected: message 2: its role"):
        client.record([start[1], {"content": "whose?"}])


@pytest.mark.parametrize("machine", ["python", "typescript"], indirect=True)
def test_a_slip_never_widens_a_read_or_a_retraction(machine):
    client = machine.client()
    client.append("Prefers the side door", session_id="s", project="shop")
    for slip in [{"user_id": it} for it in ("", "-", "*", {"id": 1})] + [{"userId": "a"}]:
        with client.fails("InvalidSetting: user"):
            client.append("Keeps a wombat", **slip)
    with client.fails("InvalidSetting: user_id"):
        client.scoped(user_id=None)
    with client.fails("Refused"):
        client.retract([], project="shop")
    with client.fails("Refused: .*projct"):
        client.search("door", projct="other")
    with client.fails("Refused"):
        client.retract(project="shop", session_id=None)
    assert len(client.entries(project="shop")) == 1


@pytest.mark.parametrize("machine", ["python", "asyncio", "typescript"], indirect=True)
def test_a_users_client_reads_and_changes_no_others(machine, loom):
    client = machine.client()
    shared, others, _ = (
        client.append(f"door of {user}", project="shop", user_id=user)["turn_id"]
        for user in (None, "a", "b")
    )
    client.scoped(user_id="b")
    found = sorted(hit["entry"]["content"] for hit in client.search("door"))
    assert found == ["door of None", "door of b"]
    for reach in [lambda: client.search("door", user_id="*"), lambda: client.lens(user_id="a")]:
        with client.fails("InvalidSetting: .*another user"):
            reach()
    for reach in [lambda: client.get(others), lambda: client.retract(shared)]:
        with client.fails("Refused: .*user's"):
            reach()
    assert len(client.redact(project="shop")["turn_ids"]) == 1


def test_frameworks_in_their_harder_uses(loom, packages):
    shutil.copy(HERE / "harder_uses.py", packages)
    run(packages, loom.env | {"LOOM_WRITE_DEADLINE": "30s"}, "harder_uses.py")
