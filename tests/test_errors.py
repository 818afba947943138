"""A cure is worded for where the user is."""

import pytest

from fsra.errors import option, worded_for


@pytest.mark.parametrize(
    ("given", "command", "python", "study"),
    [
        (("kind", "stock"), "--kind stock", '`kind="stock"`', '`kind = "stock"` in the study'),
        (("allow_gaps", True), "--allow-gaps", "`allow_gaps=True`", "`allow_gaps = true` in"),
        (("adjust", False), "--no-adjust", "`adjust=False`", "`adjust = false` in"),
        (("max_cost", 5), "--max-cost 5", "`max_cost=5`", "`max_cost = 5` in"),
        (("columns", "a: b=c"), "--columns 'a: b=c'", '`columns="a: b=c"`', '`columns = "a: b=c"`'),
        (("keep",), "--keep", "`keep`", "the study's key `keep`"),
    ],
)
def test_an_option_is_spelled_for_its_place(given, command, python, study):
    with worded_for("command"):
        with worded_for("study"):
            assert option(*given).startswith(study)
        assert option(*given) == command
    assert option(*given) == python
