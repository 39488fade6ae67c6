"""Following a running `loom agent`, and steering it from the page."""

import re
import subprocess
import sys
from pathlib import Path

import model as scripted
import pytest
from playwright.sync_api import expect
from reader import press, section, visit
from screen import Screen
from work import call, post

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="its commands are contained")
SECRET = "a long secret of our own choosing"
PUSH = "git push nowhere; touch pushed"


@pytest.fixture
def model(loom):
    model = scripted.Model()
    (loom.home / "routes.toml").write_text(f"[models.small]\nbase_url = '{model.url}'\nslots = 1")
    yield model
    model.shutdown()


def open_session(page, loom):
    while not (found := call(loom, "entries?event_type=remote.status")["entries"]):
        page.wait_for_timeout(100)
    visit(page, f"session/{found[0]['session_id']}")


def unlock(page, secret):
    page.get_by_label("The secret").fill(secret)
    press(page, "Unlock")


def send(page, prompt):
    page.get_by_label("Prompt", exact=True).fill(prompt)
    press(page, "Send")


def test_only_the_secret_sends_a_prompt_or_answers_an_approval(loom, env, model, page):
    command, pushed = [loom.binary, "agent", "--remote"], Path(env["WORK"], "pushed")
    options = {"cwd": env["WORK"], "stderr": subprocess.PIPE, "text": True}
    unset = subprocess.run(command, env=env, check=False, **options)
    assert unset.returncode == 2
    assert "LOOM_REMOTE_SECRET" in unset.stderr

    with subprocess.Popen(command, env={**env, "LOOM_REMOTE_SECRET": SECRET}, **options) as agent:
        try:
            open_session(page, loom)
            unlock(page, "a guess")
            expect(page.get_by_text("That is not this session's secret.")).to_be_visible()
            unlock(page, SECRET)
            send(page, "run: (env; cat /proc/*/environ) 2>&1 | grep -ac 'own choo[s]ing'")
            expect(page.locator(".reply").last).to_contain_text("It said: 0")
            expect(page.get_by_label("Prompt", exact=True)).to_be_empty()

            send(page, f"run: {PUSH}")
            expect(section(page, "Steer this session").locator("pre")).to_have_text(PUSH)
            # What a contained command can do on a loom with no tokens: play a signature again.
            sent = call(loom, "entries?event_type=remote.input")["entries"][0]
            again = {key: sent[key] for key in ("source", "session_id", "event_type", "content")}
            for kind in ("approve", "prompt"):
                remote = {**sent["context"]["remote"], "kind": kind}
                post(loom, "entries", {**again, "context": {"remote": remote}})
                next(line for line in agent.stderr if "was ignored" in line)
            press(page, "Refuse")
            expect(page.locator(".reply").last).to_contain_text("it was not given")
            assert not pushed.exists()

            send(page, f"run: {PUSH}")
            press(page, "Approve")
            expect(page.locator(".reply").last).to_contain_text("not a git repository")
            assert pushed.exists()
            expect(page.locator(".prompt b")).to_have_text(["Person"] * 3)
        finally:
            agent.terminate()
    expect(section(page, "Steer this session")).to_have_count(0)
    assert "own choosing" not in str(call(loom, "entries?limit=1000"))


def test_the_terminal_shows_a_secret_and_gives_way_to_the_page(loom, env, model, page):
    screen = Screen({**env, "AGENT": f"{loom.binary} agent --remote", "TERM": "xterm"}, 100, 40)
    try:
        shown = screen.press("cd $WORK; $AGENT\n", "0 workers", "The secret")
        open_session(page, loom)
        unlock(page, re.search("dashboard is (\\w+)", shown)[1])
        send(page, f"run: {PUSH}")
        screen.press("", "This needs your approval")
        press(page, "Approve")
        screen.press("", "not a git repository", gone=["Working", "[y/N]"])
    finally:
        screen.close()
