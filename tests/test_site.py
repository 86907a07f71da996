"""The built site and a report, in Chromium. Run with `python tasks.py site`; screenshots land in build/screenshots."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parent.parent
SITE, SHOTS = ROOT / "_docs", ROOT / "build/screenshots"


@pytest.fixture(scope="module")
def address():
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=SITE))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def page(request):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        page = browser.new_page(viewport={"width": request.param, "height": 900})
        page.route(lambda url: urlparse(url).hostname not in (None, "127.0.0.1"), lambda route: route.abort())
        yield page


def check(page, name):
    width = page.viewport_size["width"]
    page.screenshot(path=SHOTS / f"{name}-{width}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} scrolls sideways"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), f"{name} lacks a picture"


def test_every_page(page, address):
    paths = sorted(path.relative_to(SITE) for path in SITE.rglob("*.html") if "site_libs" not in path.parts)
    assert len(paths) == len(list(ROOT.glob("nbs/**/[!.]*.ipynb")))
    for path in paths:
        page.goto(f"{address}/{path}")
        check(page, "-".join(path.with_suffix("").parts))
        assert not page.locator("span.math").count(), f"{path} has a formula that was not typeset"
        assert path.name == "index.html" or page.locator(".sidebar-link.active").count(), (
            f"{path} is not in the sidebar"
        )
        for link in page.evaluate("[...document.links].map(link => link.href)"):
            if link.startswith(address):
                assert (SITE / unquote(urlparse(link).path[1:])).exists() and ".ipynb" not in link, f"{path}: {link}"


def test_search(page, address):
    page.goto(address)
    page.locator("#quarto-search button").click()
    page.locator("input.aa-Input").fill("Swiss roll")
    expect(page.locator(".aa-Panel")).to_contain_text("Local coordinate coding")


def test_report(page, trained):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := (trained.folder / "report.html").as_uri())
    check(page, "report")
    assert requests == [url] and page.locator("img").count() >= 5
