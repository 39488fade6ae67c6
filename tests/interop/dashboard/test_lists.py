"""The timeline, search and an entry's page, as the loom changes under them."""

import re

from playwright.sync_api import expect
from reader import heading, press, tab_to, top_of, visit
from work import ASK, PROJECT_VIEW, RULE, call, notes, post

TEXTS = ".entry .text"


def numbered(first, last):
    return [f"step {number}" for number in range(first, last)]


def test_an_entry_appears_live_if_it_passes_the_filter(loom, page):
    notes(loom, ["earlier"], source="cairn")
    visit(page, "timeline")
    page.get_by_label("Entity").fill("atlas")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"#/timeline\?source=atlas$"))
    expect(page.get_by_text("No entry matches")).to_be_visible()
    expect(page.get_by_label("Entity")).to_be_focused()
    expect(page.get_by_role("status")).to_have_text("Live")
    post(loom, "entries", [{"source": name, "content": f"by {name}"} for name in ("x", "atlas")])
    expect(page.locator(TEXTS)).to_have_text(["by atlas"])

    press(page, "Pause")
    notes(loom, ["held"])
    press(page, "Resume (1 new entry)")
    expect(page.locator(TEXTS)).to_have_text(["held", "by atlas"])

    press(page, "Pause")
    notes(loom, numbered(0, 700))
    expect(page.get_by_role("button", name="Resume (over 100 new entries)")).to_be_visible()
    expect(page.locator(TEXTS)).to_have_text(["held", "by atlas"])


def test_an_operator_is_shown_every_end_users_entries_and_can_ask_for_one(loom, page):
    for user in ("u1", 2):
        notes(loom, [f"the order of {user}"], user_id=user, session_id=f"s{user}")
    for view in ("timeline", "search?q=order"):
        visit(page, view)
        expect(page.locator(".entry")).to_have_count(2)
    visit(page, "timeline?user_id=2")
    expect(page.locator(".entry")).to_contain_text(["user 2"])
    visit(page, "session/su1")
    expect(page.locator(".conversation")).to_contain_text("the order of u1")


def test_a_flood_leaves_no_gap_and_a_late_entry_is_listed_once(loom, page):
    notes(loom, numbered(0, 120))
    visit(page, "timeline")
    for first, last in [(120, 520), (520, 1300)]:
        notes(loom, numbered(first, last))
        expect(page.locator(TEXTS).first).to_have_text(f"step {last - 1}")
        rows = page.locator(TEXTS).count()
        press(page, "Show older")
        expect(page.locator(TEXTS)).to_have_text(numbered(last - rows - 50, last)[::-1])

    notes(loom, numbered(0, 70), source="cairn")
    visit(page, "timeline?source=cairn")
    notes(loom, ["late"], source="cairn", ts_utc="2020-01-01T00:00:00Z")
    notes(loom, ["new"], source="cairn")
    expect(page.locator(TEXTS).first).to_have_text("new")
    press(page, "Show older")
    expect(page.locator(TEXTS)).to_have_text(["new", *numbered(0, 70)[::-1], "late"])


def test_a_refresh_a_take_back_and_back_all_keep_the_readers_place(loom, page):
    post(
        loom, "entries", [{"source": "a", "turn_id": it, "content": it} for it in numbered(0, 150)]
    )
    visit(page, "timeline")
    press(page, "Show older")
    row = page.get_by_role("link", name="step 70", exact=True)
    row.evaluate("(it) => it.scrollIntoView({block: 'center'})")
    row.select_text()
    before = top_of(row)
    notes(loom, ["new"])
    post(loom, "retract", {"turn_ids": ["step 140", "step 60"]})
    expect(page.locator(TEXTS).first).to_have_text("new")
    expect(page.get_by_text(re.compile("^step (140|60)$"))).to_have_count(0)
    assert abs(top_of(row) - before) <= 1
    assert page.evaluate("String(getSelection())") == "step 70"

    row.click()
    expect(heading(page)).to_have_text("Note of a")
    post(loom, "redact", {"turn_ids": ["step 71"]})
    expect(page.get_by_text("step 71")).to_have_count(0)
    page.go_back()
    expect(row).to_be_focused()
    expect(page.get_by_text("step 71")).to_have_count(0)
    expect(row).to_be_in_viewport()


def test_what_is_taken_back_goes_from_every_open_page(loom, edge, page):
    post(loom, "entities/claude-code/lens", {"session_id": "s", "project": "example.com/acme/edge"})
    for route, words in [("retract", "nginx proxy"), ("redact", RULE)]:
        prompts = call(loom, "entries?event_type=prompt")["entries"]
        [prompt] = [entry["turn_id"] for entry in prompts if words in entry["content"]]
        [thread] = call(loom, f"entries?citing={prompt}&event_type=thread")["entries"]
        views = [f"search?q={words.split()[0]}", f"entry/{prompt}", f"entry/{thread['turn_id']}"]
        views += ["timeline", "session/rotation", PROJECT_VIEW, "entity/claude-code?tab=lens"]
        windows = [page.context.new_page() for _ in views]
        for window, view in zip(windows, views, strict=True):
            visit(window, view)
            expect(window.locator("main")).to_contain_text(words)
        post(loom, route, {"turn_ids": [prompt]})
        for window in windows:
            expect(window.locator("main")).not_to_contain_text(words)
            assert words not in window.title()
            window.close()


def test_filters_take_the_pages_own_words_and_keep_every_value(loom, edge, page):
    visit(page, "timeline?source=claude-code&source=cairn&order=asc&until=1h&group=")
    expect(page.locator(TEXTS).first).to_have_text(ASK)
    expect(page.get_by_label("Until")).to_have_value("1h")
    page.get_by_label("Type").fill("tool call")
    expect(page.locator("#hints-project option")).to_have_attribute(
        "value", "example.com/acme/edge"
    )
    page.get_by_label("Project").fill("edge")
    page.keyboard.press("Enter")
    expect(page.locator(".entry")).to_have_count(13)
    assert "source=claude-code&source=cairn" in page.url

    page.get_by_label("Since").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator(".fault")).to_contain_text("since")
    expect(page.get_by_label("Since")).to_have_value("soon")
    page.get_by_text("More filters").click()
    expect(page.get_by_label("Group", exact=True)).to_be_visible()


def test_search_searches_again_says_when_there_is_more_and_finds_an_id(loom, page):
    notes(loom, ["unrelated"], turn_id="7f3a", session_id="s-91")
    visit(page, "search?q=relay")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    notes(loom, [f"relay {chr(97 + n % 26) * (2 + n // 26)} is down" for n in range(40)])
    box = page.get_by_role("searchbox")
    box.press("Enter")
    expect(page.get_by_text("These are the best 25, and there are more.")).to_be_visible()
    press(page, "Show more")
    expect(page.locator(".entry")).to_have_count(40)
    expect(page.get_by_role("button", name="Show more")).to_have_count(0)
    for sought in ("7f3a", "s-91"):
        box.fill(sought)
        box.press("Enter")
        expect(heading(page)).to_contain_text(sought)
        expect(page.locator("main .text").first).to_have_text("unrelated")


def test_by_keyboard_search_leads_to_a_thread_and_on_to_its_source(loom, page):
    notes(loom, ["Why does the relay drop connections?"], type="prompt", session_id="s")
    notes(loom, [f"Look at port {'x' * n}" for n in range(1, 30)], session_id="s")
    error = "error: keepalive expired after 15s"
    failure = {"type": "tool_call", "raw": {"output": f"running 3 tests\n{error}"}}
    failure |= {"turn_id": "call", "session_id": "s", "context": {"failed": True}}
    notes(loom, ["bash: cargo test relay"], **failure)
    post(loom, "weave")
    notes(loom, numbered(0, 12), source="cairn", refs=["call"])
    visit(page, "")
    page.keyboard.type("/keepalive expiring\n")
    expect(page.locator(".entry mark").first).to_have_text("keepalive")
    expect(page.locator(".entry").first.get_by_text("failed", exact=True)).to_be_visible()
    expect(heading(page)).to_be_focused()
    tab_to(page, "Open its thread")
    expect(heading(page)).to_have_text("Thread of atlas")
    expect(page.locator(".sought").first).to_be_in_viewport()
    tab_to(page, "keepalive expired")
    for _ in range(2):
        expect(heading(page)).to_have_text("Tool call of atlas")
        expect(page.locator("pre mark")).to_have_text(error)
        page.reload()
    page.get_by_role("link", name="Previous").click()
    expect(heading(page)).to_have_text("Note of atlas")
