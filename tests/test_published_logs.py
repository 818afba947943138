"""Three groups' logs against their published figures, and against an independent script's tests."""

import math
import os

import numpy as np
import pytest
from helpers import ROOT, rows_of

import fsra
from fsra.audit import audit_logs
from fsra.errors import DataUnavailable

PLACEBOS = 3999


@pytest.fixture(scope="module")
def rows():
    with pytest.MonkeyPatch.context() as patch:  # tests never reach GitHub
        patch.setenv("FSRA_DATA_MIRROR", os.environ.get("FSRA_DATA_MIRROR") or os.devnull)
        try:
            return audit_logs(PLACEBOS)
        except DataUnavailable:
            if os.environ.get("FSRA_REQUIRE_DATA"):
                raise
            pytest.skip("The published logs are not here. Run `fsra reproduce 17`.")


@pytest.mark.paper_data
def test_every_figure_is_rebuilt_to_its_last_digit(rows):
    assert len(rows) == 41
    for row in rows:
        text = row.figure.published_return
        assert f"{row.rebuilt_return:.{len(text.partition('.')[2])}f}" == text


@pytest.mark.paper_data
def test_the_ledger_equals_the_nine_logs_to_the_cent(rows):
    curves = [row.curve for row in rows if row.curve]
    assert (len(curves), sum(curve.days - 1 for curve in curves)) == (9, 573)
    assert max(curve.largest_gap for curve in curves) < 0.005


@pytest.mark.paper_data
def test_the_statistics_agree_with_an_independent_script(rows):
    """Its p-values are from 39,999 placebos, rounded to three decimals."""
    for row, other in zip(
        rows, rows_of(ROOT / "tests/fixtures/published_logs_tests.csv"), strict=True
    ):
        assert (row.figure.file, row.figure.start) == (other["file"], other["start"])
        if other["alpha_t"]:
            assert row.alpha_t == pytest.approx(float(other["alpha_t"]), abs=0.005)
        if other["timing_p"]:
            p = float(other["timing_p"])
            error = math.sqrt(p * (1 - p) * (1 / PLACEBOS + 1 / 39_999))
            test, slack = row.judgement.test, 3 * error + 0.0005
            # The script has no second test of a window that looks chosen, which can only raise p.
            assert p - slack <= test.p_value <= (1 if test.trimmed else p + slack)


@pytest.mark.paper_data
def test_a_run_that_fills_three_rows_is_one_try(rows):
    tries = {(row.figure.source, row.judgement.tried) for row in rows}
    assert tries == {
        *(("cryptotrade", 9), ("finmem", 6), ("finmem", 10)),
        *(("ai_trader_us", 6), ("ai_trader_crypto", 6)),
    }


@pytest.mark.paper_data
def test_the_last_days_move_predicts_finmems_positions_as_a_plain_fit_says(rows):
    (run,) = (row.run for row in rows if row.figure.run == "FinMem")
    first = run.market.index(run.entries[0].day)
    moves = np.diff(np.log(run.market.prices[first - 1 : first + len(run.positions)]))
    fitted = np.corrcoef(moves, run.positions)[0, 1] ** 2
    found = fsra.evidence.behaviour(run).frame.set_index("driver").loc["last day's move"]
    assert found.low < fitted < found.high and found.r2 == pytest.approx(fitted, abs=0.05)
