"""Real runtimes, connected by `loom connect` alone. LOOM_RUNTIMES names those to run."""

import os

import pytest

PACKAGES = os.environ["LOOM_RUNTIMES"].split()
TURN = ["--type", "prompt", "--type", "model_response", "--type", "tool_call"]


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
    [copy] = user.entries("--type", "working_copy")
    assert "the relay is down" in copy["content"]

    imported = user.loom("import")
    assert (imported["stored"], imported["duplicate"], imported["unknown"]) == (0, 4, 0)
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


@pytest.mark.parametrize("package", PACKAGES)
def test_with_its_preset_a_runtime_works_contained(user, package):
    runtime = user.connect(package)
    task = "run: echo in > inside; echo out > ../outside"
    user.ask(package, "edge", task)
    for file in ("edge/inside", "outside"):
        (user.home / file).unlink()

    contain = [user.binary, "contain", "--root", ".", "--provider", runtime.name, "--"]
    user.ask(package, "edge", task, contain)
    assert (user.home / "edge/inside").exists()
    assert not (user.home / "outside").exists()
    assert "ermission denied" in user.entries("--type", "tool_call")[-1]["raw"]["output"]
