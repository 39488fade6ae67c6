"""What holds on every view: stored text stays text, it fits the screen, and anyone can use it."""

import json
import re
import urllib.parse
from pathlib import Path

from playwright.sync_api import expect
from reader import heading, press, visit
from work import PROJECT, PROJECT_VIEW, Session, call, notes, post, tokens

AXE = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"


def unfold(page):
    while (folded := page.locator("details:not([open]) > summary")).count():
        folded.first.click()
        expect(page.locator("details[open] > summary:last-child, .loading")).to_have_count(0)


def views_with(loom, env, text):
    """Puts `text` in every field that takes any, and returns the views that show it."""
    folder = loom.home / "entities" / text.replace("/", "%2F")
    folder.mkdir()
    (folder / "anchor.json").write_text(json.dumps({text: text}))
    (folder / "entity.json").write_text(json.dumps({"disciplines": {text: "1d"}, "class": text}))
    labels = dict.fromkeys(["source", "runtime", "session_id", "project"], text)
    nested = {key: {text: text} for key in ["raw", "context", "provenance", text]}
    entry = {**labels, **nested, "content": text, "identity_hash": text, "drift_delta": text}
    line = dict.fromkeys(["kind", "text", "turn_id", "event_type", "count"], text)
    # An object in the shape of the page's own descriptions of elements.
    line["count"] = {"type": "script", "props": {"children": "alert(1)"}}
    forged = {"turn_id": "t", "type": "thread", "level": 1, "context": {"lines": [line]}}
    edit = {"input": {"path": text, "old": text, "new": f"{text}\n{text}"}, "output": text}
    used = {"tool": text, "files": [text], "usage": {"input": 5}}
    kinds = [
        {"turn_id": text, "type": text, "group": text},
        *({"type": kind} for kind in ("drift", "distress", "prompt", "model_response")),
        {"type": "tool_call", "raw": edit, "context": used, "provenance": {"model": text}},
        forged,
    ]
    post(loom, "entries", [{**entry, **kind} for kind in kinds])
    post(loom, "lessons", {"text": text, "project": text, "paths": [text]})
    post(loom, "weave")
    loom.run(env, "todo", "add", text, "--project", text)
    name = urllib.parse.quote(text, safe="")
    post(loom, f"entities/{name}/lens", {"session_id": text, "project": text})
    queue = {"failing_since": "2020-01-01T00:00:00Z", "error": text}
    beat = {"session_id": text, "task": text, "route": text, "health": {"host": text}}
    post(loom, f"entities/{name}/heartbeat", {**beat, "queue": queue})
    job = {"name": text, "when": {"cron": {"pattern": text, "zone": text}}, "folder": text}
    job |= {"action": {"command": text}, "timeout_seconds": 1}
    notes(loom, [text], type="schedule.job", context={"job": job})
    proposal = {"question": {"text": text}, "items": [{"text": text, "answer": line["count"]}, 7]}
    notes(loom, [text], type="decide.proposal", context={"proposal": proposal})
    claim = dict.fromkeys(["id", "entity", "host", "room", "model"], text)
    post(
        loom,
        "room",
        {**claim, "slots": 1, "priority": "job", "lease_seconds": 300, "state": "waiting"},
    )
    return [
        *("", "fleet", "work", "week", "drift", f"timeline?project={name}", f"search?q={name}"),
        *(f"entry/{name}", f"entry/{name}?open=thread", "entry/t", f"session/{name}"),
        *(f"entity/{name}?tab={tab}" for tab in ("", "sessions", "drift", "lens", "files")),
        *(f"project/{name}?tab={tab}" for tab in ("", "sessions", "board", f"files&path={name}")),
    ]


def test_markup_in_any_field_stays_text(loom, env, open_page):
    markup = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>`<b id=pwned>`"
    # Without the page's own policy, which would hide a slip.
    page = open_page(bypass_csp=True)
    for view in views_with(loom, env, markup):
        assert "script-src 'self'" in visit(page, view).headers["content-security-policy"]
        unfold(page)
        expect(page.locator("main")).to_contain_text(markup)
        expect(heading(page)).not_to_have_text(re.compile("Not found|refused|No such"))
        expect(page.locator("main :is(img, script, #pwned)")).to_have_count(0)


def test_a_reply_can_load_nothing_run_nothing_and_hide_no_link(loom, open_page):
    reply = """![pixel](https://example.com/p.png) <img src=x onerror=alert(1)>

<script>alert(1)</script><style>main {display: none}</style>

[run](javascript:alert(1)) [here](#/entry/x) [your bank](https://example.com/phish)"""
    notes(loom, [reply, "> " * 5000, "[" * 5000], type="model_response", session_id="s")
    page = open_page(bypass_csp=True)
    visit(page, "session/s")
    expect(page.locator(".reply")).to_have_count(3)
    expect(page.locator(".markdown :is(img, script, style)")).to_have_count(0)
    expect(page.locator(".markdown").first).to_contain_text("<script>alert(1)</script>")
    expect(page.locator(".markdown a")).to_have_text(["your bank (https://example.com/phish)"])


def test_no_long_name_widens_any_view(loom, env, page):
    for view in views_with(loom, env, "w" * 120):
        visit(page, view)
        unfold(page)
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= page.viewport_size["width"], view


def test_the_accessibility_checker_passes_in_light_and_dark(loom, edge, page):
    faults = []

    def check(what):
        page.evaluate(AXE.read_text())
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            # Rows that are out of sight are checked too.
            page.evaluate(
                "document.querySelectorAll('li').forEach((it) => it.style.contentVisibility = 'visible')"
            )
            found = page.evaluate("axe.run({rules: {'target-size': {enabled: true}}})")[
                "violations"
            ]
            faults.extend((what, scheme, it["id"], it["nodes"][0]["html"]) for it in found)

    Session(edge, "now").prompt("Why does nginx keep the old certificate?")
    notes(loom, ["help"], type="distress", project=PROJECT)
    notes(loom, ["strayed"], type="drift", turn_id="d")
    post(loom, "retract", {"turn_ids": ["d"]})
    edge.command("todo", "add", "Renew it", "--entity", "atlas")
    edge.command("schedule", "add", "nightly", "--cron", "0 3 * * *", "--weave")
    thread = call(loom, "entries?level=1&session_id=rotation")["entries"][0]["turn_id"]
    views = [
        *("", "fleet", "work", "week", "drift", "timeline", "search?q=nginx", "nowhere"),
        *("entry/d", f"entry/{thread}", "session/rotation", "session/now"),
        *(f"entity/claude-code?tab={tab}" for tab in ("", "lens", "files")),
        *(f"{PROJECT_VIEW}?tab={tab}" for tab in ("board", "files&path=jobs/rotate.sh", "")),
    ]
    for view in views:
        visit(page, view)
        unfold(page)
        check(view)
    page.get_by_role("button", name="Edit…").first.click()
    press(page, "Continue")
    expect(page.get_by_role("dialog")).to_contain_text("Who is told")
    check("a dialog")
    tokens(loom)
    expect(page.get_by_label("Token")).to_be_visible()
    check("signing in")
    assert faults == []
