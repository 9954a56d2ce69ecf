"""The report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from jobs import podfold, run_job

pytestmark = pytest.mark.slow

HOSTILE = '"><img src=x onerror=document.title=1></td></style><script>document.title=1</script>'
CODE = """
    import os
    import podfold

    def words(line):
        podfold.Counter(line).add()
        if not os.path.exists("failed"):
            open("failed", "w").close()
            raise ValueError(line)
        yield line, 1

    def job(lines):
        return lines.map(words).reduce(lambda key, ones: [(key, sum(ones))])
"""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_the_page_shows_the_run_and_its_text_stays_text(tmp_path, page):
    job = run_job(tmp_path, CODE, f"{HOSTILE}\n" * 20_000 + "rare\n", shuffle={"partitions": 4})
    assert podfold("report", job.output, cwd=tmp_path).returncode == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert (page.title(), len(requests)) == ("test · podfold", 1)
    assert page.locator("img, script").count() == 0
    assert page.locator(".keys code").first.inner_text() == HOSTILE
    assert f"ValueError: {HOSTILE}" in page.locator("#errors pre").text_content()
    assert HOSTILE in page.locator("#counters").inner_text()
    assert "20,001" in page.locator(".funnel").inner_text()
    assert "One reducer got 4.0 times the mean" in page.locator("#advice").inner_text()
    assert page.locator(".partitions rect").count() == page.locator(".lanes .reduce").count() == 4
    failed, reduce = (
        page.locator(f".lanes .{c}").first.bounding_box() for c in ("failed", "reduce")
    )
    assert failed["x"] < reduce["x"]
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_a_job_that_failed_before_any_task_has_a_page_too(tmp_path, page):
    job = run_job(tmp_path, "def job(lines): return lines")
    assert podfold("report", job.output, "--to", tmp_path / "page.html").returncode == 0
    page.goto((tmp_path / "page.html").as_uri())
    assert "matches no file" in page.locator("#errors").inner_text()
