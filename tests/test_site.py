"""The report and the notebooks as a reader sees them. Their committed outputs are what is shown."""

import re
import shutil
from urllib.parse import urlsplit
from urllib.request import url2pathname

import nbformat
import pytest
from browser import chromium, jupyterlab
from helpers import ROOT

import fsra
from fsra import report
from fsra.cli.notebooks import every, find
from fsra.cli.site import write_report
from fsra.errors import InputError

LAPTOP, PHONE = 1280, 390
CLIPPED = """all => all.filter(table => table.getBoundingClientRect().width
    > table.parentNode.clientWidth + 1).map(table => table.textContent.slice(0, 60))"""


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


def opened(browser, address, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(address)
    return page


def test_every_link_of_the_report_leads_to_a_file_or_a_section(site):
    for page in site.iterdir():
        html = page.read_text("utf-8")
        for target in re.findall(r'(?:href|src)="(?!data:|https://github.com/)([^"]+)"', html):
            name, _, anchor = target.partition("#")
            assert (site / name).is_file() if name else f'id="{anchor}"' in html, (
                page.name,
                target,
            )
    claims = (site / "18_claims.html").read_text("utf-8")
    assert '<a href="15_model_size.html">notebook 15</a>' in claims


def test_a_failed_notebook_is_never_published(tmp_path):
    (tmp_path / "notebooks").mkdir()
    path = shutil.copy(find("00"), tmp_path / "notebooks")
    index = write_report(tmp_path, "report")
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
def test_the_first_screen_has_the_results_and_a_figure(site, browser):
    page = opened(browser, (site / "index.html").as_uri(), LAPTOP)
    for words in ("101 of the 105 printed rule rows", "11 · Skill or luck"):
        assert page.get_by_text(words).first.bounding_box()["y"] < 650
    figure = page.locator("img").bounding_box()
    assert figure["y"] + figure["height"] < 800 and figure["width"] > 400


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_no_page_is_wider_than_the_screen(site, browser, width):
    for path in site.iterdir():
        page = opened(browser, path.as_uri(), width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path.name
        page.close()


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_a_tables_downloads_are_beside_it(site, browser, width):
    page = opened(browser, (site / "03_main_results.html").as_uri(), width)
    links = page.locator('[data-table="fsra_table_3"] a')
    assert links.all_inner_texts() == ["CSV", "LaTeX"]
    for link in links.all():
        path = url2pathname(urlsplit(link.evaluate("link => link.href")).path)
        assert "79.63" in (ROOT / path).read_text("utf-8")


@pytest.mark.extras
def test_on_a_phone_row_names_and_headings_stay_in_view(site, browser):
    page = opened(browser, (site / "03_main_results.html").as_uri(), PHONE)
    frame = page.locator(".fsra-scroll").first
    frame.evaluate("frame => { frame.scrollIntoView(); frame.scrollTo(9999, 300) }")
    assert frame.evaluate("frame => [frame.scrollLeft > 100, frame.scrollTop]") == [True, 300]
    box = frame.bounding_box()
    assert frame.locator("td").first.bounding_box()["x"] == pytest.approx(box["x"], abs=1)
    assert frame.locator("thead").bounding_box()["y"] == pytest.approx(box["y"], abs=1)


@pytest.mark.extras
@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_explorer_opens_searches_and_shows_two_models(browser, tmp_path, width):
    results = fsra.Lab(models=["smollm3-3b", "smollm2-360m"]).run("fs_reasoning", regimes="bull")
    report.explore(results).save(tmp_path)
    page = opened(browser, next(tmp_path.glob("explore*.html")).as_uri(), width)
    day = page.locator("[data-day]").nth(2)
    day.locator("summary").click()
    first, second = (name.bounding_box() for name in day.locator("i").all())
    assert (first["y"] == second["y"]) == (width == LAPTOP)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_role("searchbox").fill("brightwater")
    expected = len(report.explore(results, search="brightwater").days)
    assert 0 < page.locator("[data-day]:visible").count() == expected < 8


@pytest.mark.extras
def test_in_jupyterlab_no_table_is_clipped(browser, tmp_path):
    clipped = {}
    with jupyterlab(tmp_path) as address:
        for path in every():
            name = shutil.copy(path, tmp_path / path.name).name
            page = opened(browser, address(name), LAPTOP)
            shown = page.locator(".jp-NotebookPanel:visible")
            shown.get_by_text("files are in figures/").wait_for(timeout=120_000)
            tables = shown.locator(".jp-OutputArea table")
            assert tables.count(), name
            clipped[name] = tables.evaluate_all(CLIPPED)
            page.evaluate("void jupyterapp.serviceManager.sessions.shutdownAll()")
            page.close()
    assert {name: tables for name, tables in clipped.items() if tables} == {}
