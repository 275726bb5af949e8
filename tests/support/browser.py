"""Headless Chromium, which notes whatever a page does wrong."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """Requests that do not start with `home` are stopped, and listed among the `complaints`."""

    def __init__(self, browser, home, width=1280):
        self.page = page = browser.new_page(viewport={"width": width, "height": 800})
        page.set_default_timeout(120_000)
        self.complaints = []
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", lambda dialog: self.complaints.append(dialog.message))
        page.on("console", self._note)
        page.route(lambda url: not url.startswith(home), self._stop)
        page.goto(home)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def choose(self, figure, **labels):
        for name, label in labels.items():
            self.page.select_option(f"#figure-{figure} select[name={name}]", label=label)
            self.settle()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(message.text)

    def _stop(self, route):
        self.complaints.append(f"asked for {route.request.url}")
        route.abort()
