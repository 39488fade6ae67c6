"""What a person does on the page."""

from playwright.sync_api import expect


def heading(page):
    return page.get_by_role("heading", level=1)


def visit(page, view):
    """Opens a view afresh, and waits until all of it has loaded."""
    page.goto("about:blank")
    reply = page.goto(f"/#/{view}")
    expect(heading(page)).to_be_focused()
    expect(page.locator(".loading")).to_have_count(0)
    return reply


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title))


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def tab_to(page, text):
    for _ in range(80):
        page.keyboard.press("Tab")
        if text in page.evaluate("document.activeElement.textContent"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"no key reaches {text!r}")


def top_of(row):
    """How far down the window a row is, once the page has come to rest."""
    return row.evaluate(
        """async (row) => {
          for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
          return Math.round(row.getBoundingClientRect().top);
        }"""
    )


def copied(page, within):
    within.get_by_role("button", name="Copy").click()
    expect(within.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")
