"""A session as a conversation, and what Loom told it."""

import json

import pytest
from playwright.sync_api import expect
from reader import copied, heading, press, section, top_of, visit
from work import ASK, NO_MODULE, PROJECT, RULE, Session, Transcript, notes, post

ROWS = ".conversation > ol > li"


def test_a_session_reads_from_its_first_prompt_down(edge, page):
    visit(page, "session/rotation")
    rows = page.locator(ROWS)
    expect(rows).to_contain_text([ASK, "2 calls", "nginx -t", "reloads nginx", RULE, "Understood"])
    expect(rows.nth(3).locator("li code")).to_have_text("nginx -s reload")
    expect(rows.nth(3).locator("strong")).to_have_text("old")

    expect(page.locator(".failed")).to_have_count(1)
    page.locator(".failed summary").click()
    expect(page.locator(".failed pre").last).to_contain_text("error: no such file")
    expect(page.get_by_text("Edit: jobs/rotate.sh")).to_have_count(0)
    page.get_by_text("2 calls").click()
    page.get_by_text("Edit: jobs/rotate.sh").click()
    expect(page.locator("del")).to_have_text("-sleep 5")
    expect(page.locator("ins")).to_have_text("+nginx -s reload")

    assert copied(page, page.locator(".lead")) == "rotation"
    page.get_by_role("link", name="Next session").click()
    expect(heading(page)).to_contain_text("Generate the report")
    page.get_by_role("link", name="Previous session").click()
    expect(heading(page)).to_have_text(ASK)


PATCH = "*** Begin Patch\n*** Update File: a\n@@\n-old\n+new\n*** End Patch"


def test_every_runtimes_edit_is_a_diff(loom, page):
    inputs = [
        {"file_path": "a", "edits": [{"old_string": "old", "new_string": "new"}]},
        {"filePath": "a", "oldString": "old", "newString": "new"},
        {"path": "a", "edits": [{"oldText": "old\n", "newText": "new\n"}]},
        {"path": "a", "old": "old", "new": "new"},
        {"a": {"type": "update", "unified_diff": "@@ -1 +1 @@\n-old\n+new\n"}},
        {"command": ["apply_patch", PATCH]},
        PATCH,
    ]
    for number, given in enumerate(inputs):
        notes(loom, ["edit"], turn_id=str(number), type="tool_call", raw={"input": given})
        visit(page, f"entry/{number}")
        expect(page.locator(".diff :is(del, ins)")).to_have_text(["-old", "+new"])


def test_a_long_reply_is_there_whole(edge, page):
    transcript = Transcript(edge, "long", days_ago=1)
    transcript.prompt("Explain the cache")
    transcript.reply("It keeps pages. " * 400 + "That is the end.")
    transcript.save()
    visit(page, "session/long")
    press(page, "Show the rest")
    expect(page.locator(".reply")).to_contain_text("That is the end.")


def eventful_session(loom, edge):
    """Its ticks have a briefing, a thread as it grows, a way round an error, an alert and a notice."""
    anchor = loom.home / "entities/claude-code/anchor.json"
    anchor.parent.mkdir()
    anchor.write_text('{"role": "keeper of the edge"}')
    session = Session(edge, "now")
    for number in ("one", "two"):
        notes(loom, [f"relay {number} is down"], project=PROJECT, turn_id=number)
        post(loom, "weave")
        assert f"relay {number}" in session.prompt(f"go on with {number}")
    session.call("Bash", {"command": "ls"})
    post(
        loom, "lessons", {"text": "Run `make cert` first.", "project": PROJECT, "paths": ["*.pem"]}
    )
    assert "make cert" in session.call("Read", {"file_path": str(edge.path / "edge.pem")})
    session.call("Bash", {"command": "python other.py"}, NO_MODULE)
    post(loom, "entities/claude-code/heartbeat", {"session_id": "now", "context_used": 0.9})
    assert "90%" in session.prompt("go on with three")
    return session


def test_each_tick_is_shown_where_it_was_told_with_its_very_text(loom, edge, page):
    session = eventful_session(loom, edge)
    visit(page, "session/now")
    order = ["Loom told", "with one", "Loom told", "with two", "Loom told", "2 calls", "Loom told"]
    expect(page.locator(ROWS)).to_contain_text(order)
    kinds = page.locator(ROWS).evaluate_all("(rows) => rows.map((row) => row.classList[0])")
    assert kinds[:7] == ["tick", "prompt", "tick", "prompt", "tick", "calls", "tick"]
    assert kinds[-2:] == ["prompt", "tick"]
    for fold in page.locator(".tick summary").all():
        fold.click()
    expect(page.locator(".tick pre")).to_have_count(len(session.told))
    assert page.locator(".tick pre").all_text_contents() == session.told
    expect(page.locator(".tick .reasons").nth(1)).to_contain_text("this project")
    expect(page.locator(".tick .reasons").nth(1)).to_contain_text("× perimeter 1.50")

    post(loom, "retract", {"turn_ids": ["two"], "reason": "a false alarm"})
    expect(page.locator(".tick pre").nth(2)).to_contain_text("has since been taken back")
    expect(page.locator("main")).not_to_contain_text("relay two")
    assert page.locator(".tick pre").nth(1).text_content() == session.told[1]
    notice = session.prompt("go on with four")
    page.locator(".tick summary").filter(has_text="Notices").click()
    expect(page.locator(".tick pre").last).to_contain_text("a false alarm")
    assert page.locator(".tick pre").last.text_content() == notice


def test_an_entitys_lens_tab_has_the_same_ticks_and_its_session_narrows_them(loom, edge, page):
    session = eventful_session(loom, edge)
    Session(edge, "other")
    visit(page, "entity/claude-code?tab=lens")
    expect(section(page, "What it would show")).to_contain_text("keeper of the edge")
    page.get_by_label("Session", exact=True).fill("now")
    page.keyboard.press("Enter")
    ticks = page.locator(".tick")
    expect(ticks).to_have_count(len(session.told))
    expect(ticks.first.locator("summary")).to_contain_text("Alerts about you")
    for fold in ticks.locator("summary").all()[1:]:
        fold.click()
    expect(ticks.locator("pre")).to_have_count(len(session.told))
    assert ticks.locator("pre").all_text_contents() == session.told[::-1]
    past = json.loads(
        edge.command("lens", "claude-code", "--past", "9", "--session", "now", "--json")
    )
    assert [tick["text"] for tick in past["ticks"]] == session.told[::-1]


@pytest.mark.parametrize("open_page", ["phone"], indirect=True)
def test_of_five_thousand_entries_only_those_in_sight_are_laid_out_and_back_finds_its_place(
    edge, page
):
    transcript = Transcript(edge, "huge", days_ago=1)
    for turn in range(1000):
        transcript.prompt(f"Round invoice {turn}")
        for step in range(3):
            transcript.call("Bash", {"command": f"make step{step}"}, "a long output\n" * 50)
        transcript.reply(f"Invoice {turn} is **rounded**.\n\n" + "- A point\n" * (turn % 7))
    transcript.save()
    payloads = []
    page.on("request", lambda it: "v1/entry?" in it.url and payloads.append(it.url))
    visit(page, "session/huge")
    expect(page.locator(".prompt")).to_have_count(1000)
    drawn = "(it) => it.firstChild.checkVisibility({contentVisibilityAuto: true})"
    assert page.locator(ROWS).evaluate_all(f"(rows) => rows.filter({drawn}).length") < 200
    assert payloads == []

    press(page, "End")
    expect(page.locator(ROWS).last).to_be_in_viewport()
    expect(page.locator(ROWS).last).to_be_focused()
    row = page.locator(".prompt").nth(600)
    # Rows change height as they come into sight, so scroll until this one stays put.
    row.evaluate(
        """async (row) => {
          for (let still = 0; still < 10; ) {
            const top = row.getBoundingClientRect().top;
            row.scrollIntoView({block: "center"});
            await new Promise(requestAnimationFrame);
            still = Math.abs(row.getBoundingClientRect().top - top) < 1 ? still + 1 : 0;
          }
        }"""
    )
    before = top_of(row)
    row.get_by_role("link").click()
    expect(heading(page)).to_have_text("Prompt of claude-code")
    page.go_back()
    expect(row.get_by_role("link")).to_be_focused()
    assert abs(top_of(row) - before) <= 2
