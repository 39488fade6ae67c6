"""Real runtimes, connected by `loom connect` alone. LOOM_RUNTIMES names those to run."""

import json
import os

import pytest
from launch import RUNTIMES
from model import INPUT_TOKENS, OUTPUT_TOKENS

PACKAGES = os.environ["LOOM_RUNTIMES"].split()
TURN = ["--type", "prompt", "--type", "model_response", "--type", "tool_call"]


def those_with(ability):
    return [package for package in PACKAGES if hasattr(RUNTIMES[package], ability)]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_task_is_captured_once(user, package):
    runtime = user.connect(package)
    user.ask(package, "edge", "run: echo the relay is down; exit 3")

    entries = user.entries(*TURN)
    kinds = sorted(entry["event_type"] for entry in entries)
    assert kinds == ["model_response", "model_response", "prompt", "tool_call"]
    assert {(it["source"], it["runtime"], it["project"]) for it in entries} == {
        (runtime.name, runtime.name, "example.com/acme/edge")
    }
    [call] = [entry for entry in entries if entry["event_type"] == "tool_call"]
    assert call["content"].endswith(": echo the relay is down; exit 3")
    assert "the relay is down" in call["raw"]["output"]
    assert call["context"]["failed"] is True
    assert not any(it.get("by_person") for it in entries)
    assert {it["context"].get("branch") for it in entries} == {"trunk"}
    assert user.loom("report")["total"]["tokens"]["input"] == 2 * INPUT_TOKENS
    [copy] = user.entries("--type", "working_copy")
    assert "the relay is down" in copy["content"]

    imported = user.loom("import")
    assert (imported["stored"], imported["unknown"]) == (0, 0)
    assert len(user.entries(*TURN)) == 4
    tokens = user.loom("report")["total"]["tokens"]
    assert (tokens["input"], tokens["output"]) == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
    assert user.loom("doctor")["problems"] == 0


@pytest.mark.parametrize("package", PACKAGES)
def test_the_tools_answer_and_their_answers_are_not_stored(user, package):
    user.connect(package)
    project = ["--project", "example.com/acme/edge"]
    user.loom("append", "--source", "atlas", *project, "the relay needs a reload")
    user.ask(package, "edge", "search: relay")
    assert "the relay needs a reload" in user.model.last_result()
    assert "needs a reload" not in str(user.entries("--type", "tool_call"))
    assert "loom-memory" not in str(user.entries())


@pytest.mark.parametrize("at", range(len(PACKAGES)), ids=PACKAGES)
def test_what_one_learns_the_next_knows_in_that_repository_alone(user, at):
    teacher, pupil = PACKAGES[at], PACKAGES[(at + 1) % len(PACKAGES)]
    user.connect(teacher)
    (user.home / "edge/NOTES").write_text("the staging relay listens on port 48213")
    user.ask(teacher, "edge", "run: cat NOTES")
    (user.home / "edge/NOTES").unlink()

    user.connect(pupil)
    assert "port 48213" not in user.ask(pupil, "billing", "Where does the relay listen?")
    assert "port 48213" in user.ask(pupil, "edge", "Where does the relay listen?")


@pytest.mark.parametrize("at", range(len(PACKAGES)), ids=PACKAGES)
def test_a_rule_typed_to_one_reaches_the_next_a_hundred_sessions_later(user, at):
    teacher, pupil = PACKAGES[at], PACKAGES[(at + 1) % len(PACKAGES)]
    user.connect(teacher)
    assert "keep it with the tool loom_learn" in user.type(teacher, "edge", "Always use pnpm here.")
    assert [it["event_type"] for it in user.entries(*TURN) if it.get("by_person")] == ["prompt"]
    turn = {"source": "atlas", "project": "example.com/acme/edge", "event_type": "prompt"}
    later = [turn | {"session_id": f"s{n}", "content": f"Round invoice {n}"} for n in range(100)]
    (user.home / "later.json").write_text(json.dumps(later))
    user.loom("import", "later.json")
    user.loom("weave")

    user.connect(pupil)
    assert "pnpm here" not in user.ask(pupil, "billing", "Add a dependency")
    assert "to follow\\n- Always use pnpm here." in user.ask(pupil, "edge", "Add a dependency")


@pytest.mark.parametrize("package", PACKAGES)
def test_the_task_of_a_headless_run_is_no_persons_rule(user, package):
    user.connect(package)
    user.ask(package, "edge", "Always answer in JSON.")
    states = ["--state", "active", "--state", "suggested"]
    for _ in range(2):
        user.loom("weave")
        [prompt] = user.entries("--type", "prompt")
        assert "Always answer in JSON." in prompt["content"]
        assert not prompt.get("by_person")
        assert user.loom("lessons", "--project", prompt["project"], *states)["lessons"] == []
        user.loom("import")


@pytest.mark.parametrize("package", PACKAGES)
def test_a_command_that_a_runtime_runs_is_no_persons(user, package):
    user.connect(package)
    user.ask(package, "edge", f"run: {user.binary} confirm 1")
    assert "only a person may confirm" in user.model.last_result()


@pytest.mark.parametrize("package", [it for it in PACKAGES if it in ("claude-code", "pi")])
def test_a_runtime_dreams_with_no_tools_and_is_not_captured(user, package):
    runtime = user.connect(package)
    user.type(package, "edge", "Our fixtures live beside the code.")
    user.loom("weave")
    before = user.entries()
    user.model.requests.clear()
    command = {"claude-code": "claude -p", "pi": "pi --model local/scripted"}[package]
    env = runtime.env | {"PATH": f"{runtime.bin}:{user.env['PATH']}"}
    assert "kept 1 new lesson" in user.run(
        [user.binary, "dream", "--command", command], "edge", env
    )
    assert not any(request.get("tools") for request in user.model.requests)
    user.loom("import")
    assert user.entries() == before


@pytest.mark.parametrize("package", PACKAGES)
def test_a_prompt_recalls_what_no_briefing_has(user, package):
    user.connect(package)
    user.loom("append", "--source", "atlas", "--project", "-", "the staging relay is on port 48213")
    assert "Earlier work" not in user.ask(package, "edge", "Tidy the dashboard's colours")
    sent = user.ask(package, "edge", "Which port does the staging relay have?")
    assert "Earlier work on this subject" in sent
    assert "port 48213" in sent


# Hermes lets no hook add to a call's result.
@pytest.mark.parametrize("package", [package for package in PACKAGES if package != "hermes"])
def test_a_failure_recalls_its_way_round(user, package):
    user.connect(package)
    script = "test -e ready || { echo 'error: the relay socket is not prepared'; exit 1; }"
    (user.home / "edge/relay.sh").write_text(script)
    user.ask(package, "edge", "run: sh relay.sh\nthen: mkdir ready\nthen: sh relay.sh")

    (user.home / "edge/ready").rmdir()
    sent = user.ask(package, "edge", "run: sh relay.sh")
    assert "This error has come before" in sent
    assert "Then: mkdir ready" in sent
    assert "got round" not in str(user.entries())


@pytest.mark.parametrize("package", PACKAGES)
def test_with_its_preset_a_runtime_works_contained(user, package):
    runtime = user.connect(package)
    task = "run: echo in > inside; echo out > ../outside"
    user.loom("learn", "--project", "example.com/acme/edge", "Always reload the relay.")
    contain = [user.binary, "contain", "--root", ".", "--provider", runtime.name, "--"]
    assert "Always reload the relay." in user.ask(package, "edge", task, contain)
    assert (user.home / "edge/inside").exists()
    assert not (user.home / "outside").exists()
    assert "ermission denied" in user.entries("--type", "tool_call")[-1]["raw"]["output"]
    assert len(user.entries(*TURN)) == 4
    assert user.loom("import")["stored"] == 0
    assert user.loom("doctor")["problems"] == 0

    user.ask(package, "edge", task)
    assert (user.home / "outside").exists()


@pytest.mark.parametrize("package", PACKAGES)
def test_a_slow_command_that_fails_is_one_failed_call(user, package):
    user.connect(package)
    user.ask(package, "edge", "run: echo compiling; sleep 4; echo the relay is down; exit 3")
    for _ in range(2):
        [call] = user.entries("--type", "tool_call")
        assert call["context"]["outcome"] == "failed"
        assert "compiling" in call["raw"]["output"]
        assert "the relay is down" in call["raw"]["output"]
        user.loom("import")


@pytest.mark.parametrize("package", those_with("refusing"))
def test_a_refused_call_has_neither_failed_nor_passed(user, package):
    user.connect(package)
    (user.home / "edge/build").mkdir()
    user.ask(package, "edge", "run: rm -rf build", how="refusing", may_fail=True)
    assert (user.home / "edge/build").exists()
    for _ in range(2):
        [call] = user.entries("--type", "tool_call")
        assert call["context"]["outcome"] == "unknown", call["raw"]
        user.loom("import")


@pytest.mark.parametrize("package", those_with("fork"))
def test_a_fork_adds_only_its_own_turns(user, package):
    user.connect(package)
    user.ask(package, "edge", "run: echo first")
    user.ask(package, "edge", "run: echo second", how="fork")
    for _ in range(2):
        calls = user.entries("--type", "tool_call")
        assert [call["content"].split()[-1] for call in calls] == ["first", "second"]
        assert calls[0]["session_id"] != calls[1]["session_id"]
        assert len(user.entries(*TURN)) == 8
        user.loom("import")
    assert user.loom("report")["total"]["tokens"]["input"] == 4 * INPUT_TOKENS


# A headless run of Gemini CLI keeps no record of the error.
@pytest.mark.parametrize("package", [package for package in PACKAGES if package != "gemini"])
def test_a_turn_that_dies_of_an_api_error_leaves_an_interrupt(user, package):
    user.connect(package)
    user.ask(package, "edge", "break down", may_fail=True)
    for _ in range(2):
        [interrupt] = user.entries("--type", "interrupt")
        assert "has broken down" in interrupt["content"]
        user.loom("import")


@pytest.mark.parametrize("package", those_with("resume"))
def test_a_resumed_session_keeps_its_briefing_where_it_was(user, package):
    user.connect(package)
    user.loom("append", "--source", "atlas", "--project", "example.com/acme/edge", "port 48213")

    def first_prompt(task, how):
        assert user.ask(package, "edge", task, how=how).count("port 48213") > 0
        request = [it for it in user.model.requests if it.get("tools")][-1]
        assert str(request).count("port 48213") == 1
        return next(it for it in request["messages"] if it["role"] == "user")

    assert first_prompt("Hello", "command") == first_prompt("Hello again", "resume")
