"""Driving the console in Chromium. Screenshots go to the folder that SCREENSHOTS names, if it is set."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

SCREENS = {
    "desktop": {"viewport": {"width": 1360, "height": 860}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True},
}
_STICKING_OUT = """[...document.querySelectorAll("html, .card, nav, dialog[open]")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.outerHTML.slice(0, 80))"""

expect.set_options(timeout=60_000)


@contextmanager
def visit(browser, url, **context):
    """Fails on a script error, a breach of the content policy, a pop-up, or a request to another site."""
    faults = []
    with browser.new_context(base_url=url, locale="en-GB", **context) as window:
        page = window.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        yield page
    assert faults == []


def photograph(page, name):
    """Nothing may stick out sideways, or be hidden behind a scroll bar."""
    page.evaluate("document.fonts.ready")
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}-{page.viewport_size['width']}.png"), full_page=True)
    assert page.evaluate(_STICKING_OUT) == [], name


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def click(place, name):
    button(place, name).click()


def refresh(page):
    """What an open page does every two seconds, without the wait."""
    page.evaluate("import('/static/live.js').then((live) => live.refresh())")
