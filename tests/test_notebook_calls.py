"""A notebook's `base_url`, `max_cost` and "record it with" command, against the stand-in."""

import re
import shlex

import matplotlib
import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from fsra.cli import main
from fsra.cli.notebooks import find
from fsra.errors import BudgetExceeded, InputError

PRICED = {"input_price": 10, "output_price": 0}


@pytest.fixture
def notebook():
    """Runs the quickstart with other parameters. Returns its lab, and all that it shows."""
    shell = InteractiveShell.instance()

    def run(**parameters):
        shell.reset()
        with capture_output() as shown, matplotlib.rc_context():
            matplotlib.use("agg")
            for cell in nbformat.read(find("00"), 4).cells:
                if cell.cell_type == "code":
                    shell.run_cell(cell.source).raise_error()
                if "parameters" in cell.metadata.get("tags", ()):
                    shell.user_ns.update({"models": ["fake"], **parameters})
        texts = [output.data.get("text/plain", "") for output in shown.outputs]
        return shell.user_ns["lab"], "\n".join([shown.stdout, *texts])

    yield run
    InteractiveShell.clear_instance()


def billed(server):
    return sum(10 * (len(prompt) // 3) for prompt in server.prompts) / 1e6


def test_base_url_buys_each_reply_once_and_the_notebook_then_replays(notebook, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-0123456789")
    lab, shown = notebook(base_url=server.url)
    assert lab.client.calls == len(set(server.prompts)) == len(server.prompts) > 7
    assert server.keys == {"Bearer none"}
    assert "Scripted" in shown
    replay, shown = notebook()
    assert (replay.client.calls, len(server.prompts)) == (0, lab.client.calls)
    assert "Scripted" in shown
    assert "not recorded" not in shown


def test_max_cost_is_needed_holds_and_resumes(notebook, server):
    priced = {"base_url": server.url, "options": PRICED}
    with pytest.raises(InputError, match="`max_cost=1`"):
        notebook(**priced)
    assert server.requests == []
    with pytest.raises(BudgetExceeded, match="Raise `max_cost`"):
        notebook(**priced, max_cost=0.05)
    assert 0 < (first := billed(server)) <= 0.05
    lab, _ = notebook(**priced, max_cost=50)
    assert len(set(server.prompts)) == len(server.prompts)
    assert lab.client.budget.spent == pytest.approx(billed(server) - first)


@pytest.mark.parametrize("price", ["", "input_price = 1\noutput_price = 2"])
def test_the_commands_that_it_shows_record_all_that_it_lacks(
    notebook, server, file, monkeypatch, price
):
    profile = file(f'name = "fake"\nbase_url = "{server.url}"\n{price}', "model.toml")
    monkeypatch.chdir(profile.parent)
    _, shown = notebook(models=[profile.name])
    commands = dict.fromkeys(re.findall(r"fsra (run .*?--live)", shown))
    assert commands
    assert server.requests == []
    for command in commands:
        assert main(shlex.split(command)) == 0
    assert "not recorded" not in notebook(models=[profile.name])[1]
