"""The report and the notebooks as a reader sees them. Their committed outputs are what is shown."""

import io
import re
import shutil
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import matplotlib.pyplot as plt
import nbformat
import pytest
from browser import chromium, jupyterlab
from bs4 import BeautifulSoup
from helpers import ROOT, rows_of

import fsra
from fsra import report
from fsra.cli.notebooks import every, find
from fsra.cli.report import write_report
from fsra.cli.reproduce import defaults
from fsra.errors import InputError

LAPTOP, PHONE = 1280, 390
SCREEN = 800
CLIPPED = """all => all.filter(table => table.getBoundingClientRect().width
    > table.parentNode.clientWidth + 1).map(table => table.textContent.slice(0, 60))"""
LOWEST = "links => Math.min(...links.map(link => link.getBoundingClientRect().height))"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    out = tmp_path_factory.mktemp("site") / "figures"
    shutil.copytree(
        ROOT / "figures", out, ignore=shutil.ignore_patterns("runs", "notebooks", "report")
    )
    shutil.copytree(ROOT / "notebooks", out / "notebooks")
    return write_report(out, "fsra report").parent


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def pages(site):
    return {
        path.name: BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in site.iterdir()
    }


@pytest.fixture
def opened(browser):
    """Opens a file or an address in a window of some width. A phone's can be touched."""

    def opened(address, width):
        size = {"width": width, "height": SCREEN}
        page = browser.new_page(viewport=size, has_touch=width == PHONE, is_mobile=width == PHONE)
        page.set_default_timeout(120_000)
        page.goto(address if isinstance(address, str) else address.as_uri())
        return page

    yield opened
    for context in browser.contexts:
        context.close()


def bottom(element):
    box = element.bounding_box()
    return box["y"] + box["height"]


def test_every_link_leads_to_a_file_or_a_place_and_nothing_loads_from_outside(site, pages):
    for name, page in pages.items():
        for link in page.select('a[href]:not([href^="https://"])'):
            file, _, anchor = link["href"].partition("#")
            assert (site / (file or name)).is_file(), (name, file)
            assert not anchor or pages[file or name].find(id=unquote(anchor)), (name, anchor)
        assert not page.select('link, [src]:not([src^="data:"])'), name


def test_each_exhibit_has_its_own_address_and_downloads(pages):
    for name, page in pages.items():
        exhibits = page.select("[data-table], [data-figure]")
        assert len({exhibit["id"] for exhibit in exhibits}) == len(exhibits), name
        for table in page.select("[data-table]"):
            files = [f"../{table['id']}.{kind}" for kind in ("csv", "tex")]
            assert [link["href"] for link in table.select("a")] == files, name


def test_no_page_speaks_of_running_a_cell_and_each_image_is_described(pages):
    for name, page in pages.items():
        prose = " ".join(cell.get_text() for cell in page.select(".text_cell_render"))
        assert not re.findall(r"(?i)\b(?:run|click|edit) (?:this|the \w+) cell", prose), name
        for image in page.select("img"):
            assert not re.search("checksum|No description|^$", image["alt"]), name


def test_the_first_page_has_each_answer_whole_and_labels_synthetic_ones(pages):
    points = [point.get_text() for point in pages["index.html"].select(".answer li")]
    for path in every():
        answer = nbformat.read(path, 4).cells[-1].outputs[-1].data["text/plain"]
        own = answer.partition("\n\n")[0].splitlines()
        assert own and set(own) <= set(points), path.name
        if defaults(path)["study"] in ("sample", "planted"):
            assert all("Synthetic" in point for point in own), path.name


def test_an_answer_drops_empty_sentences_and_says_when_it_is_from_synthetic_data():
    lab, parts = fsra.Lab(), ["One.", "", [report.listing("ABA"), report.listing([])]]
    said = report.answer(lab, *parts)
    assert repr(said).count("Synthetic") == said._repr_html_().count("Synthetic") == 2
    assert report.answer(lab, *parts, data="printed").sentences == ["One.", "A and B"]
    assert report.answer(fsra.Lab("fsra"), "One.").sentences == ["One."]


def test_a_failed_notebook_is_never_published(tmp_path):
    (tmp_path / "notebooks").mkdir()
    path = shutil.copy(find("00"), tmp_path / "notebooks/try #2.ipynb")
    index = write_report(tmp_path, "report")
    assert 'href="try%20%232.html"' in index.read_text("utf-8")
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[2].metadata["papermill"] = {"status": "failed"}
    nbformat.write(notebook, path)
    write_report(tmp_path, "report")
    assert list(index.parent.iterdir()) == [index]
    assert "did not finish" in index.read_text("utf-8")


def test_a_page_that_the_kit_did_not_write_is_kept(tmp_path):
    (tmp_path / "report").mkdir()
    (tmp_path / "report/index.html").write_text("<html>mine</html>")
    with pytest.raises(InputError, match="not written by fsra"):
        write_report(tmp_path, "report")
    assert (tmp_path / "report/index.html").read_text() == "<html>mine</html>"


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_first_screen_names_the_papers_the_gap_and_the_models(site, opened, width):
    page = opened(site / "index.html", width)
    for words in ("CryptoTrade", "InvestorBench", "101 of the 105", "4 of the 75", "small open"):
        assert bottom(page.get_by_text(words).first) < SCREEN, words
    assert width == PHONE or bottom(page.locator("img")) < SCREEN


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_each_page_fits_the_screen_starts_with_its_answer_and_has_large_links(site, opened, width):
    page = opened(site / "index.html", width)
    for path in site.iterdir():
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path.name
        assert bottom(page.locator(".answer li").first) < SCREEN, path.name
        assert page.locator("a:visible").evaluate_all(LOWEST) >= 24, path.name
        if width == PHONE:
            assert page.locator(".links a:visible, td a").evaluate_all(LOWEST) >= 44, path.name


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_a_claims_link_lands_on_its_table_which_has_its_downloads(site, opened, width):
    page = opened(site / "18_claims.html", width)
    assert page.locator("td a").count() == len(rows_of(ROOT / "figures/claims.csv"))
    page.locator("tr", has_text="Opinions matter more").get_by_role("link").click()
    page.wait_for_url("**/04_agent_ablation.html#fsra_table_6")
    page.wait_for_function("Math.abs(fsra_table_6.getBoundingClientRect().top) < 50")
    links = page.locator("#fsra_table_6 a")
    assert links.all_inner_texts() == ["CSV", "LaTeX"]
    for link in links.all():
        path = url2pathname(urlsplit(link.evaluate("link => link.href")).path)
        assert "o1-mini" in (ROOT / path).read_text("utf-8")


@pytest.mark.extras
def test_a_swiped_table_slides_under_its_row_names_and_headings(site, opened):
    page = opened(site / "03_main_results.html", PHONE)
    frame = page.locator(".fsra-scroll").first
    frame.evaluate("frame => frame.scrollIntoView()")
    box, name = frame.bounding_box(), frame.locator("td").first.bounding_box()

    def row_names():
        strip = {"x": name["x"] + 2, "y": name["y"], "width": name["width"] - 4, "height": 400}
        return plt.imread(io.BytesIO(page.screenshot(clip=strip)))

    def swipe(pixels):
        touch = page.context.new_cdp_session(page).send
        for step, kind in enumerate(["touchStart", *["touchMove"] * 10]):
            finger = {"x": 350 - pixels * step / 10, "y": box["y"] + 300}
            touch("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        touch("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    before = row_names()
    swipe(200)
    page.wait_for_function("frame => frame.scrollLeft > 100", arg=frame.element_handle())
    assert name["width"] < PHONE / 2
    assert (abs(row_names() - before) > 0.3).mean() < 0.001
    frame.evaluate("frame => { frame.scrollTop = 200 }")
    assert frame.evaluate("frame => frame.scrollTop") > 0
    assert frame.locator("thead").bounding_box()["y"] == pytest.approx(box["y"], abs=1)


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_explorer_shows_two_models_and_back_finds_its_search(opened, tmp_path, width):
    results = fsra.Lab(models=["smollm3-3b", "smollm2-360m"]).run("fs_reasoning", regimes="bull")
    report.explore(results).save(tmp_path)
    page = opened(next(tmp_path.glob("explore*.html")), width)
    day = page.locator("[data-day]").nth(2)
    day.locator("summary").click()
    first, second = (name.bounding_box() for name in day.locator("i").all())
    assert (first["y"] == second["y"]) == (width == LAPTOP)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_role("searchbox").fill("brightwater")
    expected = len(report.explore(results, search="brightwater").days)
    assert 0 < page.locator("[data-day]:visible").count() == expected < 8
    (tmp_path / "elsewhere.html").write_text("<p>Elsewhere")
    page.goto((tmp_path / "elsewhere.html").as_uri())
    page.go_back()
    assert page.get_by_role("searchbox").input_value() == "brightwater"
    assert page.locator("[data-day]:visible").count() == expected
    assert day.evaluate("day => day.open")


@pytest.mark.extras
def test_in_jupyterlab_no_table_is_clipped(opened, tmp_path):
    """One notebook holds the tables of them all."""
    shown = [
        nbformat.v4.new_output("display_data", {"text/html": out.data["text/html"]})
        for path in every()
        for cell in nbformat.read(path, 4).cells
        for out in cell.get("outputs", ())
        if "<table" in out.get("data", {}).get("text/html", "")
    ]
    cells = [nbformat.v4.new_code_cell(outputs=[out]) for out in shown]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "tables.ipynb")
    with jupyterlab(tmp_path) as address:
        page = opened(address("tables.ipynb"), LAPTOP)
        tables = page.locator(".jp-NotebookPanel:visible .jp-OutputArea table")
        tables.nth(len(shown) - 1).wait_for()
        assert tables.evaluate_all(CLIPPED) == []
