"""`--format html`, as Chromium shows it."""

import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

CONV = "conv c=8 k=4 in=40 kernel=3 pad=1"
MARKUP = '</td><script>document.title=1</script><img/src="x">&amp;\'é'
ON_CPU = ["--device=cpu", "--threads=1", "--quick"]
RED = "rgb(179, 38, 30)"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def show(browser, build, tmp_path_factory):
    def page_of(*arguments, program="lathe", status=0):
        result = subprocess.run([build / program, *arguments, "--format=html"], capture_output=True, check=False)
        assert result.returncode == status, result.stderr
        assert result.stdout.count(b"<html") == result.stdout.count(b"</html>") == 1
        path = tmp_path_factory.mktemp("report") / "report.html"
        path.write_bytes(result.stdout)
        page, requests, complaints = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert (requests, complaints) == ([path.as_uri()], [])
        return page

    return page_of


@pytest.fixture(scope="module")
def report(show, tmp_path_factory):
    suite = tmp_path_factory.mktemp("suites") / "<i>&lt;.txt"
    suite.write_text(f"plain {CONV}\n{MARKUP} matmul m=64 n=1 k=64 w=q4_0\n")
    return show("bench", suite, *ON_CPU)


def timed_rows(page):
    titles, *lines = (row.locator("th, td").all_text_contents() for row in page.locator(".rows tr").all())
    rows = [dict(zip(titles, line, strict=True)) for line in lines]
    return [row for row in rows if row["status"] == "ok" and row["case"] != "total"]


def test_the_matrix_marks_each_winner(report):
    solvers = report.locator(".matrix tr").first.locator("th").all_text_contents()
    winners = [row for row in timed_rows(report) if row["chosen"]]
    for line, winner in zip(report.locator(".matrix tr").all()[1:], winners, strict=True):
        cells = dict(zip(solvers, line.locator("th, td").all_text_contents(), strict=True))
        assert cells[winner["solver"]] == line.locator(".chosen").text_content()
        assert float(cells[winner["solver"]].removeprefix("★ ")) == pytest.approx(float(winner["us"]), abs=0.06)
    assert len(winners) == 2
    assert report.locator(".wrong, .alarm").count() == 0


def test_bars_are_as_long_as_the_rates(report):
    rates = [float(row["GFLOP/s"]) for row in timed_rows(report) if row["case"] == "plain"]
    widths = [bar.bounding_box()["width"] for bar in report.locator(".bars").first.locator(".bar").all()]
    assert len(widths) > 1
    assert [width / max(widths) * max(rates) for width in widths] == pytest.approx(rates, abs=0.1 + max(rates) / 50)


def test_the_roofline_holds_a_point_for_each_row_in_order_of_rate(report):
    frame, points = report.locator("svg").bounding_box(), []
    for circle in report.locator("circle").all():
        box = circle.bounding_box()
        assert 0 < box["x"] - frame["x"] < frame["width"]
        assert 0 < box["y"] - frame["y"] < frame["height"]
        points.append((-float(circle.get_attribute("cy")), float(circle.text_content().split()[-2])))
    assert [rate for _, rate in sorted(points)] == sorted(float(row["GFLOP/s"]) for row in timed_rows(report))
    assert report.locator(".roof").first.bounding_box()["width"] > frame["width"] / 2


def test_names_stay_text(report):
    assert report.title() == "Lathe report"
    assert report.locator("script, img, i").count() == 0
    assert report.locator("h2").text_content().startswith("<i>&lt; on cpu")
    for place in (".matrix th", ".bars b", "circle title", ".rows td"):
        assert any(MARKUP in text for text in report.locator(place).all_text_contents())


def test_wrong_results_are_red_and_come_first(show):
    page = show("bench", CONV, "--device=cpu", "--threads=1", program="tests/faulty_lathe", status=1)
    wrong_rows = page.locator(".rows tr", has=page.get_by_text("wrong", exact=True)).all()
    marked = [page.locator(".alarm"), page.locator(".matrix td", has_text="WRONG"), *wrong_rows]
    assert {place.evaluate("element => getComputedStyle(element).backgroundColor") for place in marked} == {RED}
    assert f"from {len(wrong_rows)} of" in page.locator(".alarm").text_content()
    assert page.locator(".alarm").bounding_box()["y"] < page.locator("h2").bounding_box()["y"]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["devices", "--device=cpu"], "features"),
        (["list", CONV], "1x4x40"),
        (["check", CONV, *ON_CPU], "★ ok"),
        (["bench", CONV, *ON_CPU, "--ablate=coopmat"], "coopmat is absent"),
    ],
)
def test_every_command_writes_one_page(show, arguments, text):
    assert text in show(*arguments).locator("body").inner_text()
