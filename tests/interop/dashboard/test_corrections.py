"""Changing the loom from the page."""

import http.server
import threading

from playwright.sync_api import expect
from reader import heading, press, section, sign_in, tab_to, visit
from work import (
    ASK,
    PROJECT,
    PROJECT_VIEW,
    RULE,
    Checkout,
    Session,
    call,
    notes,
    post,
    tokens,
)


def lesson(page, text):
    return page.locator(".lesson").filter(has=page.locator(".wording", has_text=text))


def agree(page, verb, *effects):
    """Reads that a dialog says these things, and then goes ahead."""
    dialog = page.get_by_role("dialog")
    for words in ("What it touches", "Who is told", *effects):
        expect(dialog).to_contain_text(words)
    press(dialog, verb)


def texts(loom, state="confirmed"):
    return [it["text"] for it in call(loom, f"lessons?state={state}")["lessons"]]


def test_a_lesson_is_added_edited_confirmed_and_forgotten(loom, edge, page):
    session, dialog = Session(edge, "now"), page.get_by_role("dialog")
    visit(page, PROJECT_VIEW)
    press(page, "Add a lesson…")
    dialog.get_by_label("Lesson").fill("x" * 1001)
    press(dialog, "Continue")
    expect(dialog).to_contain_text("over 1,000 bytes")
    dialog.get_by_label("Lesson").fill("Never push to main.")
    press(dialog, "Continue")
    expect(dialog).to_contain_text("Who is told")
    assert texts(loom) == []
    agree(page, "Add", "confirmed rule", "Every agent that works in edge")
    expect(lesson(page, "Never push to main.")).to_contain_text("confirmed rule")
    assert "- Never push to main." in session.prompt("go on")

    press(lesson(page, RULE), "Edit…")
    dialog.get_by_label("Lesson").fill("Always use yarn.")
    press(dialog, "Continue")
    agree(page, "Save", f"It replaces:{RULE}", "claude-code had been told the old one")
    expect(lesson(page, RULE)).to_have_count(0)
    assert "has been replaced" in session.prompt("go on")

    press(lesson(page, "Don't use mocks"), "Confirm…")
    agree(page, "Confirm", "Every agent")
    expect(section(page, "To review")).to_have_count(0)
    assert len(texts(loom)) == 3

    press(lesson(page, "Always use yarn."), "Forget…")
    agree(page, "Forget", f"holds again:{RULE}", "claude-code had been told it")
    expect(lesson(page, RULE)).to_be_visible()
    assert texts(loom, "forgotten") == ["Always use yarn."]
    expect(page.locator("#outcome .card")).to_be_focused()
    press(page, "Undo…")
    agree(page, "Bring back")
    expect(lesson(page, "Always use yarn.")).to_contain_text("confirmed rule")


def test_an_entry_is_retracted_and_restored_by_keyboard_alone(loom, edge, page):
    Session(edge, "now")
    [evidence] = call(loom, "lessons?kind=rule")["lessons"][0]["evidence"]
    visit(page, f"entry/{evidence}")
    tab_to(page, "Retract…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"lesson: {RULE}")
    expect(dialog).to_contain_text("claude-code had been shown some of it")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Retract…")).to_be_focused()
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Who is told")
    page.keyboard.type("said in jest\n")
    expect(page.locator(".standing")).to_contain_text("This entry was retracted")
    expect(page.locator(".standing q")).to_have_text("said in jest")
    expect(page.locator(".standing time")).to_be_in_viewport()
    expect(page.locator(".cited")).not_to_contain_text(RULE)
    assert RULE not in texts(loom, "active")

    tab_to(page, "Undo…")
    expect(dialog).to_contain_text("It brings back 1 entry")
    expect(dialog).to_contain_text("and come back with it")
    tab_to(page, "Restore")
    expect(page.locator(".standing")).to_have_count(0)
    assert RULE in texts(loom, "active")


def test_a_dialog_opens_again_before_the_browser_reports_it_closed(edge, page):
    visit(page, "session/rotation")
    press(page, "Retract…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Who is told")
    page.get_by_role("button", name="Retract…", include_hidden=True).evaluate(
        """opener => new Promise(reported => {
            const first = document.querySelector("dialog");
            first.addEventListener("close", reported);
            first.close();
            opener.click();
        })"""
    )
    expect(dialog).to_contain_text("Who is told")


def test_erasure_asks_twice_and_no_double_click_or_key_answers_both(loom, edge, page):
    visit(page, "session/rotation")
    press(page, "Redact…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("It erases 7 entries")
    dialog.get_by_role("button", name="Erase", exact=True).dblclick()
    expect(dialog).to_contain_text("This cannot be undone.")
    press(dialog, "Cancel")
    press(page, "Redact…")
    expect(dialog).to_contain_text("It erases 7 entries")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    assert call(loom, "status")["last_take_back"] == 0

    press(page, "Redact…")
    agree(page, "Erase", f"prompt: {ASK}", "Copies may remain")
    expect(dialog).to_contain_text("This cannot be undone.")
    press(dialog, "Erase for good")
    expect(heading(page)).to_have_text("Not found")
    assert call(loom, "entries?session_id=rotation&history=true")["entries"] == []


def test_nothing_is_erased_that_the_dialog_has_not_shown(loom, page):
    notes(loom, ["first"], session_id="running")
    visit(page, "session/running")
    press(page, "Redact…")
    agree(page, "Erase", "It erases 1 entry")
    notes(loom, ["second", "third"], session_id="running")
    press(page, "Erase for good")
    expect(page.get_by_role("dialog")).to_contain_text("It erases 3 entries")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    assert call(loom, "status")["last_take_back"] == 0
    press(page, "Erase for good")
    expect(page.locator("#outcome")).to_contain_text("Erased 3 entries.")


def test_a_slow_loom_is_cancelled_in_time_or_said_to_be_under_way(loom, page):
    notes(loom, ["a note"], turn_id="a")
    visit(page, "entry/a")
    dialog, held = page.get_by_role("dialog"), []

    def erase_while_holding(is_dry_run):
        press(page, "Redact…")
        agree(page, "Erase", "It erases 1 entry")

        def hold(route):
            is_held = route.request.post_data_json.get("dry_run", False) == is_dry_run
            return held.append(route) if is_held else route.fallback()

        page.route("**/v1/redact", hold)
        with page.expect_request(lambda it: it.method == "POST"):
            press(page, "Erase for good")

    erase_while_holding(is_dry_run=True)
    press(dialog, "Cancel")
    with page.expect_response("**/v1/redact"):
        held.pop().continue_()
    page.unroute("**/v1/redact")

    erase_while_holding(is_dry_run=False)
    expect(dialog).to_contain_text("Closing this does not stop it.")
    assert call(loom, "entries/a")["content"] == "a note"
    press(dialog, "Close")
    press(page, "Retract…")
    dialog.get_by_label("Reason").fill("half typed")
    held.pop().continue_()
    expect(page.locator("#outcome")).to_contain_text("Erased 1 entry.")
    expect(dialog.get_by_label("Reason")).to_have_value("half typed")


def test_a_retracted_session_says_why_and_only_who_may_undo_that_is_offered_to(loom, edge, page):
    notes(loom, ["a note"], session_id="own", turn_id="a")
    for session in ("rotation", "own"):
        post(loom, "retract", {"session_id": session, "reason": "the wrong project"})
    visit(page, "session/rotation")
    expect(page.locator(".standing q")).to_have_text("the wrong project")
    press(page, "Undo…")
    agree(page, "Restore", "It brings back 7 entries")
    expect(heading(page)).to_have_text(ASK)

    sign_in(page, tokens(loom, {"name": "atlas"})[1])
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    for view in ("session/own", "entry/a"):
        visit(page, view)
        expect(page.get_by_role("button", name="Redact…")).to_be_visible()
        expect(page.get_by_role("button", name="Undo…")).to_have_count(0)


def test_an_edit_promises_no_notice_for_the_same_words_and_closes_once_they_are_erased(
    loom, edge, page
):
    Session(edge, "now")
    visit(page, PROJECT_VIEW)
    press(lesson(page, RULE), "Edit…")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Holds").select_option("all")
    press(dialog, "Continue")
    expect(dialog).to_contain_text("It replaces")
    expect(dialog).not_to_contain_text("notice")
    post(loom, "redact", {"turn_ids": call(loom, "lessons?kind=rule")["lessons"][0]["evidence"]})
    expect(dialog).to_have_count(0)


def test_one_text_is_erased_wherever_it_stands(loom, page):
    notes(loom, ["the door's code is zanzibar4471"], turn_id="a")
    notes(loom, ["tried zanzibar4471 again"])
    visit(page, "entry/a")
    press(page, "Redact…")
    page.get_by_label("Only this text").fill("zanzibar4471")
    press(page, "Continue")
    agree(page, "Erase", "It masks the text in 2 entries")
    press(page, "Erase for good")
    expect(heading(page)).to_have_text("Erased")
    contents = [entry["content"] for entry in call(loom, "entries?level=0")["entries"]]
    assert len(contents) == 2
    assert "zanzibar" not in str(contents)


def test_two_projects_are_merged_and_parted(loom, edge, page):
    Session(Checkout(loom, edge.path.parent, "relay"), "relay").prompt("Mend the relay")
    visit(page, "project/relay")
    press(page, "Merge…")
    press(page, "Continue")
    agree(page, "Merge", f"{PROJECT} has", "3 lessons in force", "such as claude-code")
    expect(heading(page)).to_have_text("edge")
    expect(page.locator("#outcome")).to_contain_text("The projects are merged.")
    expect(section(page, "Recent work")).to_contain_text("Mend the relay")
    press(page, "Part…")
    agree(page, "Part them")
    expect(section(page, "Recent work")).not_to_contain_text("Mend the relay")
    assert len(call(loom, "projects")["projects"]) == 2


def test_a_distress_call_is_resolved_and_another_stays(loom, page):
    notes(loom, ["the disk is full", "the relay is down"], type="distress")
    visit(page, "fleet")
    press(page.locator(".alert").filter(has_text="the disk is full"), "Resolve…")
    page.get_by_label("What was done").fill("freed 40 GB")
    agree(page, "Resolve", "told that it has cleared")
    expect(page.locator(".alert q")).to_have_text(["the relay is down"])
    assert call(loom, "entries?event_type=resolved")["entries"][0]["content"] == "freed 40 GB"


def test_the_page_offers_only_what_the_token_may_do(loom, edge, open_page):
    notes(loom, ["help"], type="distress", turn_id="own")
    notes(loom, ["a note"], project="other")
    [prompt] = call(loom, "entries?limit=1&event_type=prompt")["entries"]
    views = [PROJECT_VIEW, "session/rotation", f"entry/{prompt['turn_id']}", "entry/own", "fleet"]
    viewer = {"name": "viewer", "operator": True, "read_only": True}
    own = {"Add a lesson…", "Retract…", "Redact…", "Resolve…"}
    every = own | {"Merge…", "Confirm…", "Edit…", "Forget…"}
    for token, offers in zip(
        tokens(loom, {"name": "atlas"}, viewer), [every, own, set()], strict=True
    ):
        page, found = open_page(), []
        page.goto("/")
        sign_in(page, token)
        expect(heading(page)).to_have_text("Fleet")
        for view in views:
            visit(page, view)
            found.append({it for it in page.locator("button").all_inner_texts() if "…" in it})
        assert set().union(*found) == offers
        assert offers != own or found[1:3] == [set(), set()]


def test_no_other_site_can_make_it_act(loom, browser):
    notes(loom, ["keep this"], turn_id="a")
    body = '{"turn_ids":["a"],"reason":"'
    foreign = f"""<iframe src="{loom.url}/#/entry/a"></iframe>
      <form method=post enctype=text/plain action="{loom.url}/v1/redact">
        <input name='{body}' value='"}}'><button>Go</button></form>"""

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(foreign.encode())

    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site,
        browser.new_context() as context,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        assert not page.frames[1].url.startswith(loom.url)
        send = (
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})"
        )
        page.evaluate(send, [f"{loom.url}/v1/redact", body + '"}'])
        with page.expect_response("**/v1/redact") as reply:
            press(page, "Go")
        assert reply.value.status == 403
        site.shutdown()
    assert call(loom, "entries/a")["content"] == "keep this"
