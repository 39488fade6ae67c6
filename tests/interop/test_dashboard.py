"""The dashboard, in headless Chromium."""

import json
import os
import re
import shutil
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

# Only keeps a failure from hanging.
expect.set_options(timeout=60_000)

WORK = [
    {"event_type": "prompt", "content": "Why does the relay drop connections?"},
    {
        "event_type": "tool_call",
        "content": "bash: cargo test relay",
        "raw": {"output": "running 3 tests\nerror: keepalive expired after 15s"},
        "context": {"tool": "bash", "failed": True},
    },
    {"event_type": "model_response", "content": "The keepalive is shorter than the proxy's."},
]


@pytest.fixture(scope="module")
def browser():
    names = ["chromium", "chromium-browser", "google-chrome"]
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, loom):
    """A page that must raise no error, and ask nothing of any other address."""
    context = browser.new_context(base_url=loom.url)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda it: it.url.startswith(loom.url) or faults.append(it.url))
    yield page
    context.close()
    assert faults == []


def post(loom, path, body=None, token=None):
    request = urllib.request.Request(f"{loom.url}/v1/{path}", json.dumps(body or {}).encode())
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def work(loom):
    post(loom, "entries", [{"source": "cairn", "session_id": "s", **entry} for entry in WORK])
    post(loom, "weave")


def heading(page):
    return page.get_by_role("heading", level=1)


def test_an_empty_loom_shows_a_command_that_writes_the_first_entry(loom, page):
    page.goto("/")
    command = page.locator("pre").first.inner_text()
    assert f"curl {loom.url}/v1/entries" in command
    post(loom, "entries", json.loads(re.search("-d '(.*)'", command)[1]))
    expect(page.get_by_role("img", name="1 entry in the last 48 hours")).to_be_visible()


def test_an_entry_appears_live_if_it_passes_the_filter(loom, page):
    work(loom)
    page.goto("/#/timeline")
    page.get_by_label("Entity").fill("atlas")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"#/timeline\?source=atlas$"))
    expect(page.get_by_text("No entry matches")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("Live")
    post(loom, "entries", [{"source": name, "content": f"by {name}"} for name in ("x", "atlas")])
    expect(page.locator(".entry .text")).to_have_text(["by atlas"])

    page.get_by_role("button", name="Pause").click()
    post(loom, "entries", {"source": "atlas", "content": "held"})
    page.get_by_role("button", name="Resume (1 new entry)").click()
    expect(page.locator(".entry .text")).to_have_text(["held", "by atlas"])
    post(loom, "redact", {"source": "atlas"})
    expect(page.locator(".entry")).to_have_count(0)


def tab_to(page, text):
    for _ in range(60):
        page.keyboard.press("Tab")
        if text in page.evaluate("document.activeElement.textContent"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"no key reaches {text!r}")


def test_by_keyboard_search_leads_to_a_thread_and_on_to_its_source(loom, page):
    work(loom)
    page.goto("/")
    expect(heading(page)).to_have_text("Fleet")
    page.keyboard.type("/dropped connection\n")
    expect(page.locator(".entry mark").first).to_have_text("drop")
    tab_to(page, "Open its thread")
    expect(heading(page)).to_have_text("Thread of cairn")
    tab_to(page, "keepalive expired")
    for _ in range(2):
        expect(heading(page)).to_have_text("Tool call of cairn")
        expect(page.locator("pre mark")).to_have_text("error: keepalive expired after 15s")
        page.reload()
    page.go_back()
    expect(heading(page)).to_have_text("Thread of cairn")


def test_an_entity_shows_its_alerts_its_drift_and_its_lens(loom, page):
    work(loom)
    post(loom, "entries", {"source": "cairn", "type": "drift", "content": "left the checklist"})
    post(loom, "entities/cairn/lens", {"session_id": "next"})
    post(loom, "entities/cairn/heartbeat", {"task": "mend the relay", "context_used": 0.9})
    page.goto("/")
    expect(page.locator(".alert")).to_contain_text("filled 90% of its context")
    page.get_by_role("table").get_by_role("link", name="cairn").click()
    expect(heading(page)).to_have_text("cairn")
    expect(page.get_by_role("cell", name="mend the relay")).to_be_visible()
    tabs = page.get_by_label("About this entity")
    tabs.get_by_text("Drift").click()
    expect(page.get_by_text("not reanchored")).to_be_visible()
    tabs.get_by_text("Lens").click()
    expect(page.locator("pre")).to_contain_text("keeper of the edge")
    # Looking took no tick.
    page.reload()
    expect(page.locator("summary")).to_contain_text(["Tick 1"])
    expect(page.locator("summary")).to_have_count(1)


def test_costs_periods_and_odd_ids_are_shown_as_they_are(loom, page):
    settings = loom.home / "entities/cairn/entity.json"
    settings.write_text(json.dumps({"disciplines": {"audit": "90m"}}))
    for turn_id, model in [("..", "gpt-5.5"), ("b", "unheard-of")]:
        spent = {"context": {"usage": {"input": 1_000_000}}, "provenance": {"model": model}}
        post(loom, "entries", {"turn_id": turn_id, "source": "cairn", "content": model} | spent)
    page.goto("/")
    expect(page.get_by_role("cell", name="~$5.00 + unknown")).to_be_visible()
    page.get_by_role("table").get_by_role("link", name="cairn").click()
    expect(page.get_by_role("cell", name="90 min")).to_be_visible()
    page.goto("/#/entry/..")
    expect(page.locator("pre").first).to_contain_text("gpt-5.5")


def test_signing_in_shows_what_the_token_may_read(loom, page):
    post(loom, "entries", {"source": "cairn", "content": "for all"})
    post(loom, "entries", {"source": "cairn", "group": "ops", "content": "for ops"})
    root = post(loom, "tokens", {"name": "root", "operator": True})["token"]
    atlas = post(loom, "tokens", {"name": "atlas"}, root)["token"]

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    assert page.goto("/#/timeline").status == 401
    sign_in("loom_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    sign_in(atlas)
    expect(page.locator(".entry .text")).to_have_text(["for all"])
    expect(page.get_by_role("status")).to_have_text("Live")
    news = [{"group": "ops", "content": "hidden"}, {"content": "new"}]
    post(loom, "entries", news, root)
    expect(page.locator(".entry .text")).to_have_text(["new", "for all"])

    page.get_by_role("button", name="Sign out").click()
    sign_in(root)
    expect(page.locator(".entry")).to_have_count(4)
    page.reload()
    expect(page.locator(".entry")).to_have_count(4)
    assert root not in page.url


@pytest.mark.parametrize("stays_signed_in", [True, False])
def test_signing_out_empties_every_window(loom, page, stays_signed_in):
    root = post(loom, "tokens", {"name": "root", "operator": True})["token"]
    post(loom, "entries", {"group": "ops", "content": "for ops"}, root)
    other = page.context.new_page()
    for window in [page, other]:
        window.goto("/#/timeline")
        if window is page or not stays_signed_in:
            window.get_by_label("Token").fill(root)
            window.get_by_label("Stay signed in").set_checked(stays_signed_in)
            window.get_by_role("button", name="Sign in").click()
        expect(window.locator(".entry .text")).to_have_text(["for ops"])

    page.get_by_role("button", name="Sign out").click()
    expect(other.get_by_label("Token")).to_be_visible()
    post(loom, "entries", {"group": "ops", "content": "later"}, root)
    other.reload()
    expect(other.get_by_label("Token")).to_be_visible()
    expect(other.locator(".entry")).to_have_count(0)


def every_view(loom, text):
    """Puts `text` in every field that takes any, and returns the views that show it."""
    folder = loom.home / "entities" / text.replace("/", "%2F")
    folder.mkdir()
    (folder / "anchor.json").write_text(json.dumps({text: text}))
    (folder / "entity.json").write_text(json.dumps({"disciplines": {text: "1d"}, "class": text}))
    labels = dict.fromkeys(["source", "runtime", "session_id", "project", "group"], text)
    nested = {key: {text: text} for key in ["raw", "context", "provenance", text]}
    entry = {**labels, **nested, "content": text, "identity_hash": text, "drift_delta": text}
    line = dict.fromkeys(["kind", "text", "turn_id", "event_type", "count"], text)
    forged = {"turn_id": "t", "type": "thread", "level": 1, "context": {"lines": [line]}}
    kinds = [{"turn_id": text, "type": text}, {"type": "drift"}, {"type": "distress"}, forged]
    post(loom, "entries", [{**entry, **kind} for kind in kinds])
    post(loom, "weave")
    name = urllib.parse.quote(text, safe="")
    post(loom, f"entities/{name}/lens", {"session_id": f"{text}2", "project": text})
    queue = {"failing_since": "2020-01-01T00:00:00Z", "error": text}
    beat = {"session_id": text, "task": text, "route": text, "health": {"host": text}}
    post(loom, f"entities/{name}/heartbeat", {**beat, "queue": queue})
    tabs = [f"entity/{name}?tab={tab}" for tab in ("", "drift", "lens", "files")]
    entries = [f"entry/{name}", f"entry/{name}?open=thread", "entry/t"]
    return ["", f"timeline?project={name}", f"search?q={name}", "drift", *entries, *tabs]


def test_markup_in_any_field_stays_text(loom, browser):
    markup = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>`<b id=pwned>`"
    # Without the page's own policy, which would hide a slip.
    page = browser.new_context(base_url=loom.url, bypass_csp=True).new_page()
    faults = []
    page.on("dialog", faults.append)
    page.on("pageerror", faults.append)
    for view in every_view(loom, markup):
        page.goto("about:blank")
        assert "script-src 'self'" in page.goto(f"/#/{view}").headers["content-security-policy"]
        expect(page.locator("main")).to_contain_text(markup)
        expect(heading(page)).not_to_have_text(re.compile("cannot be shown|Not found|refused"))
        expect(page.locator("main :is(img, script, #pwned)")).to_have_count(0)
    assert faults == []


def test_every_view_fits_a_phone_in_light_and_dark(loom, page):
    page.set_viewport_size({"width": 360, "height": 700})
    for view in every_view(loom, "w" * 120):
        page.goto("about:blank")
        page.goto(f"/#/{view}")
        expect(heading(page)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
