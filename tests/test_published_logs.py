"""Three groups' logs against their published figures, and against an independent script's tests."""

import math
import os

import numpy as np
import pytest
from helpers import ROOT, rows_of, run_cells

import fsra
from fsra.errors import DataUnavailable

PLACEBOS = 19_999


@pytest.fixture(scope="module")
def notebook():
    with pytest.MonkeyPatch.context() as patch:  # tests never reach GitHub
        patch.setenv("FSRA_DATA_MIRROR", os.environ.get("FSRA_DATA_MIRROR") or os.devnull)
        try:
            return run_cells("17", until="logs")
        except DataUnavailable:
            if os.environ.get("FSRA_REQUIRE_DATA"):
                raise
            pytest.skip("The published logs are not here. Run `fsra reproduce 17`.")


@pytest.mark.paper_data
def test_every_figure_is_rebuilt_to_its_last_digit(notebook):
    assert len(notebook["rebuilds"]) == 41
    for figure, rebuilt in zip(notebook["published"], notebook["logs"].rebuilt_return, strict=True):
        text = figure.published_return
        assert f"{rebuilt:.{len(text.partition('.')[2])}f}" == text


@pytest.mark.paper_data
def test_the_ledger_equals_the_nine_logs_to_the_cent(notebook):
    curves = notebook["logs"].dropna(subset="largest_gap")
    assert (len(curves), curves.days.sum()) == (9, 573)
    assert curves.largest_gap.max() < 0.005


@pytest.mark.paper_data
def test_the_statistics_agree_with_an_independent_script(notebook):
    """Its p-values are from 39,999 placebos, rounded to three decimals."""
    others = rows_of(ROOT / "tests/fixtures/published_logs_tests.csv")
    rows = notebook["logs"].itertuples()
    for figure, row, other in zip(notebook["published"], rows, others, strict=True):
        assert (row.file, row.start) == (other["file"], other["start"])
        if other["alpha_t"]:
            assert row.alpha_t == pytest.approx(float(other["alpha_t"]), abs=0.005)
        if other["timing_p"]:
            p = float(other["timing_p"])
            error = math.sqrt(p * (1 - p) * (1 / PLACEBOS + 1 / 39_999))
            found, slack = notebook["judgements"][figure], 3 * error + 0.0005
            # The script has no second test of a window that looks chosen, which can only raise p.
            assert p - slack <= found.timing_p <= (1 if found.trimmed else p + slack)


@pytest.mark.paper_data
def test_a_run_that_fills_three_rows_is_one_try(notebook):
    tries = {(row.log, row.tried) for row in notebook["logs"].itertuples()}
    assert tries == {
        *(("cryptotrade", 9), ("finmem", 6), ("finmem", 10)),
        *(("ai_trader_us", 6), ("ai_trader_crypto", 6)),
    }


@pytest.mark.paper_data
def test_the_last_days_move_predicts_finmems_positions_as_a_plain_fit_says(notebook):
    (run,) = (own.run for figure, own in notebook["rebuilds"].items() if figure.run == "FinMem")
    first = run.market.index(run.entries[0].day)
    moves = np.diff(np.log(run.market.prices[first - 1 : first + len(run.positions)]))
    fitted = np.corrcoef(moves, run.positions)[0, 1] ** 2
    found = fsra.evidence.behaviour(run).frame.set_index("driver").loc["last day's move"]
    assert found.low < fitted < found.high and found.r2 == pytest.approx(fitted, abs=0.05)
