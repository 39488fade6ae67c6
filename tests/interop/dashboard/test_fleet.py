"""The fleet, its entities, signing in, and a loom that is away."""

import json
import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect
from reader import copied, heading, press, section, sign_in, visit
from work import call, notes, post, tokens


@pytest.mark.parametrize("has_tokens", [False, True])
def test_an_empty_loom_shows_a_command_that_writes_the_first_entry(loom, page, has_tokens):
    token = tokens(loom)[0] if has_tokens else ""
    page.goto("/")
    if token:
        sign_in(page, token)
    command = copied(page, page.locator(".copyable").first)
    subprocess.run(["sh", "-c", command], env={"LOOM_TOKEN": token}, check=True)
    expect(page.get_by_role("img", name="1 entry in the last 48 hours")).to_be_visible()


def test_a_hung_server_is_not_taken_for_a_quiet_one(loom, page):
    notes(loom, ["all is well"])
    timeline = page.context.new_page()
    visit(page, "fleet")
    visit(timeline, "timeline")
    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
    os.kill(loom.pid, signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(page.get_by_text("Nothing needs you.")).to_have_count(0)
        expect(timeline.get_by_role("status")).to_have_text("Not live")
    finally:
        os.kill(loom.pid, signal.SIGCONT)
    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
    expect(timeline.get_by_role("status")).to_have_text("Live")


def test_an_entity_shows_its_alerts_and_its_drift_stays_live(loom, page):
    session = "0b7c2a9e-5d41-4c3a-9f6e-8a1d2b3c4d5e"
    beat = {"session_id": session, "task": "mend the relay", "context_used": 0.9}
    post(loom, "entities/cairn/heartbeat", beat)
    notes(loom, ["left the checklist"], source="cairn", type="drift", turn_id="d")
    visit(page, "")
    expect(page.locator(".alert")).to_contain_text("filled 90% of its context")
    page.get_by_role("table").get_by_role("link", name="cairn").click()
    expect(page.get_by_role("cell", name="mend the relay")).to_be_visible()
    assert copied(page, section(page, "Sessions under way")) == session

    windows = [page, page.context.new_page(), page.context.new_page()]
    for window, view in zip(windows, ["entity/cairn?tab=drift", "drift", "entry/d"], strict=True):
        visit(window, view)
        expect(window.get_by_text("not reanchored")).to_be_visible()
    post(loom, "entities/cairn/anchor/load")
    for window in windows:
        expect(window.get_by_text(re.compile("^reanchored .* later$"))).to_be_visible()


def test_files_costs_and_periods_are_shown_as_they_are(loom, page):
    folder = loom.home / "entities/cairn"
    (folder / "entity.json").write_text(json.dumps({"disciplines": {"audit": "90m"}}))
    (folder / "anchor.json").write_text('{"account": 1234567890123456789}')
    (folder / "lens.json").write_text('{"watch": ')
    for model in ("gpt-5.5", "unheard-of"):
        spent = {"context": {"usage": {"input": 1_000_000}}, "provenance": {"model": model}}
        notes(loom, [model], source="cairn", **spent)
    visit(page, "")
    expect(page.get_by_role("cell", name="~$5.00 + unknown")).to_be_visible()
    visit(page, "entity/cairn")
    expect(page.get_by_role("cell", name="90 min")).to_be_visible()
    visit(page, "entity/cairn?tab=files")
    expect(section(page, "anchor.json")).to_contain_text("1234567890123456789")
    expect(section(page, "lens.json").locator(".fault")).to_contain_text("line 1")
    (folder / "anchor.json").write_text("x" * 600_000)
    expect(section(page, "anchor.json")).to_contain_text("over 512 KiB")
    expect(section(page, "anchor.json")).not_to_contain_text("There is none")


def test_sixty_agents_fit_a_few_screens_with_distress_first(loom, page):
    for number in range(60):
        notes(loom, ["working"], source=f"agent-{number:02}")
        if number < 8:
            post(loom, f"entities/agent-{number:02}/heartbeat", {"context_used": 0.9})
    notes(loom, ["help"], source="agent-59", type="distress")
    visit(page, "fleet")
    expect(page.locator(".alert").first).to_contain_text("agent-59")
    expect(page.locator("tbody tr").first).to_contain_text("agent-59")
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    page.get_by_label("Find an entity").fill("-4")
    expect(page.locator("tbody .name")).to_have_text([f"agent-4{n}" for n in range(10)])


def test_odd_names_give_links_and_commands_that_work(loom, env, page):
    for name in ("..", "a`b `loom redact` 'c"):
        notes(loom, ["help"], source=name, type="distress", turn_id=name)
        visit(page, "fleet")
        page.locator(".alert .name").click()
        expect(heading(page)).to_have_text(name)
        command = copied(page, page.locator(".alert"))
        page.get_by_role("link", name="See the entry").click()
        expect(heading(page)).to_have_text(f"Distress of {name}")
        programs = {"PATH": os.path.dirname(loom.binary)}
        subprocess.run(["/bin/sh", "-c", command], env=env | programs, check=True)
        assert not any(entity["alerts"] for entity in call(loom, "entities")["entities"])

    for view in ("entry/%", "entity/%E0%A4", "session/50%", "project/nowhere"):
        visit(page, view)
        expect(heading(page)).to_have_text("Not found")
    for view in ("entry/", "entity", "constructor", "fleet/x"):
        visit(page, view)
        expect(heading(page)).to_have_text("No such page")


def test_a_token_is_shown_only_what_it_may_read_and_can_know(loom, page):
    notes(loom, ["for all"], source="cairn")
    notes(loom, ["for ops"], source="cairn", group="ops")
    root, atlas = tokens(loom, {"name": "atlas"})
    assert page.goto("/#/timeline").status == 401
    sign_in(page, "loom_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    sign_in(page, atlas)
    expect(page.locator(".entry .text")).to_have_text(["for all"])
    post(loom, "entries", [{"group": "ops", "content": "hidden"}, {"content": "new"}], root)
    expect(page.locator(".entry .text")).to_have_text(["new", "for all"])
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_text("You have no alert of your own.")).to_be_visible()
    expect(page.get_by_text("At work", exact=True)).to_have_count(0)

    page.route("**/v1/whoami", lambda route: route.abort(), times=1)
    page.reload()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    expect(page.locator("#account")).to_contain_text("atlas")
    press(page, "Sign out")
    sign_in(page, root)
    expect(page.get_by_text("At work", exact=True)).to_be_visible()
    assert root not in page.url


@pytest.mark.parametrize("stays_signed_in", [True, False])
def test_signing_out_empties_every_window_and_its_history(loom, page, stays_signed_in):
    root, atlas = tokens(loom, {"name": "atlas"})
    post(loom, "entries", {"group": "ops", "content": "for ops"}, root)
    other = page.context.new_page()
    for window in [page, other]:
        window.goto("/#/timeline")
        if window is page or not stays_signed_in:
            window.get_by_label("Token").fill(root)
            window.get_by_label("Stay signed in").set_checked(stays_signed_in)
            press(window, "Sign in")
        window.get_by_role("link", name="for ops").click()
    press(other, "Redact…")
    expect(other.get_by_role("dialog")).to_contain_text("for ops")

    press(page, "Sign out")
    expect(other.get_by_label("Token")).to_be_visible()
    expect(other.get_by_text("for ops")).to_have_count(0)
    sign_in(other, atlas)
    expect(heading(other)).to_have_text("Not found")
    other.go_back()
    expect(other.get_by_text("Nothing has been written yet")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
