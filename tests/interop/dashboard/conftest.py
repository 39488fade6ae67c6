"""Headless Chromium, at a desktop's size and at a phone's."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from work import Checkout, history

# Only keeps a failure from hanging.
expect.set_options(timeout=60_000)

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 700}}


# Playwright runs an event loop, which must have ended before a test elsewhere starts its own.
@pytest.fixture(scope="module")
def browser():
    names = ["chromium", "chromium-browser", "google-chrome"]
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=SIZES)
def open_page(browser, loom, request):
    """Opens pages that must raise no error, and ask nothing of any other address."""
    contexts, faults = [], []

    def open_one(**options):
        context = browser.new_context(
            base_url=loom.url,
            viewport=SIZES[request.param],
            permissions=["clipboard-read", "clipboard-write"],
            **options,
        )
        contexts.append(context)
        context.on("weberror", lambda it: faults.append(it.error))
        context.on("dialog", faults.append)
        context.on("request", lambda it: it.url.startswith(loom.url) or faults.append(it.url))
        return context.new_page()

    yield open_one
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def edge(loom, tmp_path_factory):
    """A checkout whose history is imported."""
    checkout = Checkout(loom, tmp_path_factory.mktemp("work"))
    history(checkout)
    return checkout
