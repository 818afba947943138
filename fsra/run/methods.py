"""A methods paragraph for a paper, written from runs' manifests, with BibTeX for what it cites."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fsra.baselines.rules import Rule
from fsra.errors import InputError
from fsra.llm.relay import Relayed
from fsra.llm.request import Request
from fsra.protocol import FULL
from fsra.run.identity import Labels
from fsra.run.run import Run

_REFERENCES = Path(__file__).with_name("references.bib")  # "(Holm, 1979)" cites holm1979 there
_SAMPLING = ("temperature", "top_p", "seed", "reasoning_effort")
_MOST_WINDOWS = 6  # that are listed one by one
_FEWEST_DAYS = 20  # for a bound

# Each test by the column that holds its result. The two timing tests share one.
_TESTS = {
    "stand_in": "Timing, the gain from changes of position before fees, was tested against a "
    "bootstrap in which an equation fitted to the positions trades redrawn price moves: a variant "
    "of the resampling of a predictive regression (Nelson and Kim, 1993).",
    "rerun": "The timing of a rule in a single window was tested by running it again on random "
    "permutations of that window's price moves (Phipson and Smyth, 2010).",
    "upper": "Inverting the bootstrap test of timing gave a one-sided 95 percent bound on it.",
    "selection_p": "A portfolio's choice of assets was tested as its alpha against equal weights "
    "and the assets' common factors, with HC3 errors (MacKinnon and White, 1985).",
    "lead_p": "One strategy's lead over another was tested by permuting their repeats within each "
    "window, or against a rule by changing the signs of the gaps (Phipson and Smyth, 2010).",
    "log_lead_low": "Each end of a lead's interval is a one-sided 95 percent bound, from a cosine "
    "estimate of the long-run variance (Lazarus et al., 2018).",
    "sharpe_low": "Intervals of returns and Sharpe ratios come from the stationary bootstrap "
    "(Politis and Romano, 1994).",
    "r2": "Actions were regressed on simple drivers, and scored on held-out blocks of dates.",
    "adjusted_p": "The p-values were adjusted for the number of tests (Holm, 1979).",
}


class Methods(str):
    """A paragraph and then its BibTeX, as one text. Each is also an attribute."""

    @property
    def paragraph(self) -> str:
        """The methods in plain text, with citations by author and year."""
        return self.partition("\n\n")[0]

    @property
    def bibtex(self) -> str:
        """An entry for the kit, and one for each article that the paragraph cites."""
        return self.partition("\n\n")[2]

    def __repr__(self) -> str:
        return str(self)


def methods(runs: Sequence[Run], missing: int, findings: Sequence[Any]) -> Methods:
    """Describe some runs, beside so many that are `missing`. See `Results.methods`."""
    if not runs:
        raise InputError("No run has a result, so there are no methods to describe. Record one.")
    used = {test for own in findings for test in _tests_in(own)} if findings else {*_tests_of(runs)}
    versions = [run.manifest.get("versions", {}) for run in runs]
    version = listing(own["fsra"] for own in versions if "fsra" in own)
    hashes = [own["commit"] for own in versions if "commit" in own]
    commits = [f"commit {own[:8]}{own[40:]}" for own in hashes]  # "-modified" may follow a hash
    sentences = [
        f"We used fsra {version}{_aside(commits)} to run {listing(map(_strategy, runs))} on "
        f"{_windows(runs)}.",
        *settings_notes(runs),
        *(run.cutoff_warning for run in runs),
        f"Of {len(runs) + missing} planned runs, {missing} had no result." if missing else "",
        *(note for run in runs for note in run.yardstick.notes),
        *(sentence for test, sentence in _TESTS.items() if test in used),
    ]
    paragraph = " ".join(" ".join(dict.fromkeys(sentences)).split())
    articles = re.findall(r"\((\w+)[^()]*, (\d{4})\)", paragraph)
    cited = {"fsra", *(f"{author.lower()}{year}" for author, year in articles)}
    entries = _REFERENCES.read_text("utf-8").replace("VERSION", version).strip().split("\n\n")
    entries = [entry for entry in entries if re.split("[{,]", entry)[1] in cited]
    return Methods("\n\n".join([paragraph, *entries]) + "\n")


def settings_notes(runs: Sequence[Run]) -> list[str]:
    """Sentences on the runs' protocol, costs and repeats, and on how each model was asked."""
    return [*_terms(runs), *_models(runs)]


def listing(parts: Iterable[str]) -> str:
    """Join words as a sentence does, without repeats: "BTC, ETH and SOL"."""
    *others, last = list(dict.fromkeys(parts)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _aside(parts: Iterable[str]) -> str:
    text = ", ".join(dict.fromkeys(filter(None, parts)))
    return text and f" ({text})"


def _strategy(run: Run) -> str:
    variant = run.labels.variant
    return run.labels.strategy + _aside([] if variant == FULL else [variant])


def _windows(runs: Sequence[Run]) -> str:
    windows = {(run.labels.asset, run.labels.start, run.labels.end) for run in runs}
    assets = listing(run.labels.asset for run in runs)
    if len(windows) > _MOST_WINDOWS:
        first, last = min(own[1] for own in windows), max(own[2] for own in windows)
        text = f"{assets}, in {len(windows)} windows between {first} and {last}"
    else:
        spans: dict[str, list[str]] = {}
        for asset, start, end in sorted(windows):
            spans.setdefault(asset, []).append(f"from {start} to {end}")
        text = ", and on ".join(f"{asset} {listing(own)}" for asset, own in spans.items())
    return f"{text}, on synthetic data" if any(run.synthetic for run in runs) else text


def _terms(runs: Sequence[Run]) -> Iterator[str]:
    """When trades are made, what they cost and how they start: by asset, if assets differ."""
    assets: dict[str, list[str]] = {}
    for run in runs:
        costs, share = run.costs, run.starting_share
        gas = f" and a charge of {costs.gas:g} units of the asset" if costs.gas else ""
        text = (
            f"{run.labels.protocol} protocol, a strategy started "
            f"{f'{100 * share:g} percent invested' if share else 'in cash'} and traded once a day "
            f"at the {run.market.timing}, paying a fee of {100 * costs.fee:g} percent{gas}"
            f"{', which could overdraw its cash' if costs.overdraft else ''}"
        )
        assets.setdefault(text, []).append(run.labels.asset)
    for text, own in assets.items():
        yield f"{f'On {listing(own)}, under' if len(assets) > 1 else 'Under'} the {text}."
    if any(run.track.held.min() < -1e-9 for run in runs):
        yield "Short positions paid nothing for borrowing."


def _models(runs: Sequence[Run]) -> Iterator[str]:
    """Each model, how it was asked, and what became of its replies."""
    for label in dict.fromkeys(run.labels.model for run in runs if run.calls):
        own = [run for run in runs if run.labels.model == label and run.calls]
        calls = [call for run in own for call in run.calls]
        models = {call.request.model.name: call.request.model for call in calls}
        named = (name + _aside([m.revision[:12], m.quantisation]) for name, m in models.items())
        sent = [call.reply.provenance.get("sent", {}) for call in calls]
        sampling = [
            f"{key.replace('_', ' ')} {listing(values)}"
            for key in _SAMPLING
            if (values := [str(how[key]) for how in sent if key in how])
        ]
        asked = (_limits(call.request) for call in calls)
        repeats = len({run.labels.repeat for run in own})
        unreadable = sum(run.metrics["unreadable"] for run in own)
        yield (
            f"{listing(named)} made {sum(len(run.decisions) for run in own):,} decisions in "
            f"{repeats} run{'s' * (repeats > 1)} of each agent and window"
            f"{_aside([*sampling, *asked])}; "
            f"{unreadable:,} could not be read, and traded nothing."
        )


def _limits(request: Request) -> str:
    if isinstance(request, Relayed):
        return "with the agent's own prompts and limits"
    model = request.model
    limits = f"up to {model.report_tokens} tokens a report and {model.decision_tokens} a decision"
    return f"the {model.form} form, {limits}"


def _tests_in(finding: Any) -> Iterator[str]:
    """The tests that have a result in a table, or in the table of a verdict or a comparison."""
    table = getattr(finding, "table", finding)
    if not hasattr(table, "records"):
        kind = type(finding).__name__
        raise InputError(f"A {kind} holds no tests. Give a summary, a verdict or a comparison.")
    for row in table.records:
        found = {key for key, value in row.items() if value is not None}
        if "timing_p" in found:
            yield "rerun" if row.get("approximate") is False else "stand_in"
        yield from ("adjusted_p" if key.startswith("adjusted_") else key for key in found)


def _tests_of(runs: Sequence[Run]) -> Iterator[str]:
    """Those that `evidence.summary` makes of these runs."""
    strategies: dict[Labels, list[Run]] = {}
    for run in runs:
        same = replace(run.labels, asset="", regime="", start="", end="", repeat=0)
        strategies.setdefault(same, []).append(run)
    for labels, own in strategies.items():
        if labels.strategy == "buy_and_hold":
            continue
        if len(own[0].track.assets) > 1:
            yield from ("selection_p", "adjusted_p")
        if any(entry.traded for run in own for entry in run.entries[1:]):
            is_rerun = len(own) == 1 and isinstance(own[0].strategy, Rule)
            yield from ("rerun" if is_rerun else "stand_in", "adjusted_p")
            if sum(len(run.decisions) for run in own) >= _FEWEST_DAYS:
                yield "upper"
