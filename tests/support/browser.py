"""Headless Chromium, which notes whatever a page does wrong."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# A live page then asks for news, and loses patience, four times as soon.
HURRY = "{const wait = setTimeout; window.setTimeout = (f, ms, ...a) => wait(f, ms / 4, ...a);}"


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

    def __init__(self, browser, home, width=1280, theme="light"):
        viewport = {"width": width, "height": 800}
        self.page = page = browser.new_page(viewport=viewport, color_scheme=theme)
        page.set_default_timeout(120_000)
        self.complaints = []
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", lambda dialog: self.complaints.append(dialog.message))
        page.on("console", self._note)
        page.route(lambda url: not url.startswith(home), self._stop)
        page.add_init_script(HURRY)
        page.goto(home)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def choose(self, figure, **labels):
        for name, label in labels.items():
            self.page.select_option(f"#figure-{figure} select[name={name}]", label=label)
            self.settle()

    def wait_for_fact(self, label, value):
        self.page.wait_for_selector(f"dt:text-is('{label}') + dd:text-is('{value}')")
        self.settle()

    def save(self, figure, suffix):
        with self.page.expect_download() as download:
            self.page.click(f"#figure-{figure} button[data-format={suffix}]")
        download.value.save_as(path := Path(download.value.suggested_filename))
        return path

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def _note(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(message.text)

    def _stop(self, route):
        self.complaints.append(f"asked for {route.request.url}")
        route.abort()
