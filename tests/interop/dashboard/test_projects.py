"""Projects: their lessons, their work, their files, their week and their board."""

import json
import re

from playwright.sync_api import expect
from reader import heading, press, section, sign_in, visit
from work import ASK, MODEL, PROJECT, PROJECT_VIEW, REASON, RULE, Session, call, notes, post, tokens


def test_one_persons_front_page_is_their_projects_under_any_alerts(loom, edge, page):
    notes(loom, ["the disk is full"], type="distress")
    visit(page, "")
    expect(heading(page)).to_have_text("Projects")
    card = page.locator(".projects > li")
    expect(card).to_contain_text(["3 lessons"])
    expect(card).to_contain_text(["1 to review"])
    assert page.locator(".alert").bounding_box()["y"] < card.bounding_box()["y"]
    # The fleet's own addresses still lead to it.
    visit(page, "?span=days")
    expect(heading(page)).to_have_text("Fleet")

    [root] = tokens(loom)
    page.goto("/")
    sign_in(page, root)
    expect(heading(page)).to_have_text("Fleet")


def test_a_project_shows_its_lessons_and_their_evidence_leads_to_the_session(edge, page):
    visit(page, "")
    page.get_by_role("heading", name="edge").get_by_role("link").click()
    lessons = section(page, "Lessons")
    expect(lessons.get_by_role("heading", level=3)).to_have_text(["Rules", "Pitfalls", "How-tos"])
    expect(lessons.locator(".wording")).to_contain_text([RULE, "pip install pyyaml", "cargo test"])
    expect(section(page, "To review")).to_contain_text("Don't use mocks for the database.")
    expect(section(page, "Recent work").locator(".text")).to_contain_text(["ledger", "report", ASK])

    rule = page.locator(".lesson").filter(has_text=RULE)
    rule.get_by_text("Evidence (1)").click()
    rule.get_by_role("link", name="Read in its session").click()
    expect(page.locator(".sought")).to_contain_text(RULE)
    expect(page.locator(".sought")).to_be_in_viewport()
    page.go_back()
    expect(rule.get_by_role("link", name="Read in its session")).to_be_focused()


def test_a_much_changed_file_says_why(loom, edge, page):
    lesson = {"text": "Keep it to POSIX sh.", "project": PROJECT, "paths": ["jobs/*"]}
    post(loom, "lessons", lesson)
    visit(page, PROJECT_VIEW)
    files = section(page, "Most changed files")
    expect(files.locator("code")).to_have_text(["jobs/rotate.sh", "ledger.py"])
    expect(files.locator("li").first).to_contain_text("2 tasks")
    files.get_by_role("link", name="jobs/rotate.sh").click()
    why = section(page, "Why jobs/rotate.sh")
    expect(why.locator(".asked")).to_contain_text(["Generate the report", ASK])
    for words in (REASON, "nginx -t → error: no such file", lesson["text"]):
        expect(why).to_contain_text(words)
    expect(why).not_to_contain_text(RULE)


def test_a_typed_prompt_shows_what_an_agent_is_then_told_and_takes_no_tick(loom, edge, page):
    post(loom, "entries", {"source": "ops", "content": "the staging relay is on port 48213"})
    prompt = "Which port does the staging relay have?"
    visit(page, PROJECT_VIEW)
    field = page.get_by_label("A prompt, or an error")
    field.fill("yes, go on")
    page.keyboard.press("Enter")
    expect(page.locator(".answers")).to_contain_text("would be told nothing more")
    expect(page.locator(".answers")).to_contain_text("names no subject")
    field.fill(prompt)
    press(page, "Try it")
    expect(page.locator(".answers pre")).to_contain_text("port 48213")
    page.get_by_text("as any session here starts").click()
    expect(page.locator(".answers pre").last).to_contain_text(f"- {RULE}")
    assert "relay" not in page.url
    assert call(loom, "entities/claude-code/ticks")["ticks"] == []

    shown = page.locator(".answers pre").first.text_content()
    told = Session(edge, "next").prompt(prompt)
    assert re.sub(r"\d+s ago", "", shown) == re.sub(r"\d+s ago", "", told)

    field.fill("ModuleNotFoundError: No module named 'yaml'")
    press(page, "Try it")
    expect(page.locator(".answers")).to_contain_text("In the briefing already")


def test_the_week_has_the_reports_figures_and_how_lessons_fare(loom, edge, page):
    for name in ("a", "b"):
        Session(edge, name).prompt("I told you, use pnpm!")
        post(loom, "weave")
    report = json.loads(edge.command("report", "--json"))
    visit(page, "week")
    total = report["total"]
    figures = [total["sessions"], total["tasks"], 0, "480K", "~$2.40"]
    expect(page.locator(".figures dd")).to_have_text([str(figure) for figure in figures])
    for title, name in [("By project", "edge"), ("By agent", "claude-code"), ("By model", MODEL)]:
        row = section(page, title).locator("tbody tr").filter(has_text=name)
        expect(row.locator("td").last).to_have_text("~$2.40")
    expect(page.locator(".chart .series-0")).to_have_count(4)
    page.get_by_role("link", name="Cost").click()
    expect(page.get_by_role("img", name="~$2.40 in all")).to_be_visible()
    rule = section(page, "Do the lessons help?").locator("tr").filter(has_text=RULE)
    expect(rule.locator(".number")).to_have_text(["2", "2"])

    page.get_by_role("link", name="Week before").click()
    expect(page.get_by_text("No work is on record")).to_be_visible()


def test_the_board_shows_its_tasks_their_order_and_who_holds_them(edge, page):
    visit(page, f"{PROJECT_VIEW}?tab=board")
    expect(page.get_by_text("The board is empty")).to_be_visible()
    for words in (["Renew it"], ["Reload nginx", "--after", "1"], ["Tidy up"], ["Write it down"]):
        edge.command("todo", "add", *words, "--entity", "atlas")
    edge.command("todo", "claim", "1", "--entity", "cairn")
    expect(section(page, "Being done")).to_contain_text(re.compile("#1 Renew it.*held by cairn"))
    expect(section(page, "Ready").locator(".wording")).to_have_text(
        ["#3 Tidy up", "#4 Write it down"]
    )
    expect(section(page, "Waiting")).to_contain_text(re.compile("#2 Reload nginx.*waits for #1"))
    edge.command("todo", "done", "1", "--entity", "cairn")
    expect(section(page, "Ready").locator(".wording")).to_contain_text(["#2", "#3", "#4"])
