"""Chromium, kept to loopback."""

import contextlib
import os
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

PATIENCE = 120_000


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        # No name resolves, so neither a page nor the browser reaches past loopback.
        closed = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[closed, "--no-proxy-server"]
        )
        yield browser
        browser.close()


def photograph(lab, page, name, **options):
    """EBBTIDE_TEST_SCREENSHOTS names a folder in which to keep them."""
    folder = os.environ.get("EBBTIDE_TEST_SCREENSHOTS") or lab.folder
    page.screenshot(path=Path(folder, name), **options)
