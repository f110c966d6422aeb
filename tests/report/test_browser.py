"""report.html in a real browser."""

import shutil

import pytest
from synthetic import make_results

from simlab.report import publish_report

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="Chromium is not on PATH")

UNSAFE_NAMES = [
    "<script>document.title = 'ran'</script>",
    '"><img src=missing.png>',
    "</td></table>&amp;",
    "{{ 7 * 7 }}",
    "=1+1",
    "$x_",
    "[bold]",
    "../up",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM_PATH, args=flags)


@pytest.mark.parametrize(
    ("names", "axes", "figure_count"),
    [(UNSAFE_NAMES[:1], [], 2), (UNSAFE_NAMES, [{"horizon": [100, 1000]}], 4)],
    ids=["one learner", "eight learners"],
)
def test_page_is_self_contained_and_escapes_names(browser, tmp_path, names, axes, figure_count):
    learners = dict.fromkeys(names, lambda game: 10 + game["replicate"])
    claims = [{"learner": names[0], "at_most": limit, "says": UNSAFE_NAMES[1]} for limit in (50, 5)]
    text_fields = {
        "name": UNSAFE_NAMES[0],
        "description": UNSAFE_NAMES[1],
        "notes": [UNSAFE_NAMES[2]],
    }
    publish_report(make_results(tmp_path / "run", learners, axes, 3, claims, **text_fields))
    page_path = (tmp_path / "run/report.html").rename(tmp_path / "alone.html")

    page = browser.new_page(offline=True, viewport={"width": 420, "height": 800})
    requests, console_messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(page_path.as_uri())

    assert [url for url in requests if not url.startswith("data:")] == [page_path.as_uri()]
    assert console_messages == []
    assert page.locator("script").count() == 0
    assert page.locator("h1").inner_text() == UNSAFE_NAMES[0]
    assert page.locator(".verdicts b").all_inner_texts() == ["held", "FAILED"]
    assert set(names) <= set(page.locator("th, td").all_inner_texts())
    assert "11.0 ± 2.5" in page.locator("td").all_inner_texts()
    assert "replicates: 3" in page.locator("pre").inner_text()
    assert (
        page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * figure_count
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
