"""A real Chromium, and the check that a report's page is whole on a phone and on paper."""

import pytest
from playwright.sync_api import sync_playwright

PHONE, A4 = 390, 688  # in CSS pixels; A4 is less its margins

# Names whatever sticks out of the page or is cut off, has small text, or is a plot that was shrunk.
FAULTS = """(smallest) => [...document.body.querySelectorAll("*")].filter((each) => {
  const box = each.getBoundingClientRect(), style = getComputedStyle(each);
  return box.width && (box.right > innerWidth + 1 || parseFloat(style.fontSize) < smallest
    || each.scrollWidth > each.clientWidth + 1 && style.display !== "inline"
    || each.matches(".plot") && box.width < 0.95 * each.naturalWidth);
}).map((each) => each.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


def readable_text(browser, html):
    """Checks the page at phone width and in print, and returns the text that is printed."""
    with browser.new_page() as page:
        page.set_content(html)
        for media, width, smallest in ("screen", PHONE, 12), ("print", A4, 10):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(FAULTS, smallest) == []
            assert page.locator(".outcome:visible").count() == page.locator(".outcome").count()
        return page.inner_text("body")
