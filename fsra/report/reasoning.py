"""One day's decisions side by side, and the weights that traders give to facts and opinions."""

from collections.abc import Sequence
from html import escape
from statistics import fmean
from typing import Any

from fsra.agents.weights import parse_weights
from fsra.report import names
from fsra.report.exhibit import study_table
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.results import NOT_RECORDED, cutoff_flag, model_notes
from fsra.report.table import Table
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.run.trace import NO_MATHS
from fsra.study import Study


def _fact_weights(run: Run) -> list[float]:
    replies = (
        [*decision.calls.values()][-1].reply.answer for decision in run.decisions if decision.calls
    )
    return [weights[0] for reply in replies if (weights := parse_weights(reply))]


class SideBySide:
    """The first day's trace of several runs, in columns.

    Args:
        results: The runs. Only the first repeat of each is shown.
        show_inputs: Whether to show third-party prices, statistics and articles.
    """

    def __init__(self, results: Results, show_inputs: bool | None = None) -> None:
        self._traces = [item.trace(0, show_inputs) for item in results.select(repeat=0)]

    def _repr_html_(self) -> str:
        cells = (
            escape(str(t)) if isinstance(t, Missing) else t._repr_html_() for t in self._traces
        )
        columns = "".join(
            f'<div style="flex:1 1 45%;min-width:18em">{cell}</div>' for cell in cells
        )
        return f'<div {NO_MATHS} style="display:flex;flex-wrap:wrap;gap:1.5em">{columns}</div>'

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._traces))


def case_table(results: Results, study: Study) -> Table:
    """Show each model's action on the case's day, with and without the split.

    Args:
        results: Runs of "news_only" and "news_split" in the window "reasoning".
        study: The study that they were run in.

    Returns:
        A row for each run, with a note of how the price then moved.
    """
    first = results.items[0].labels
    market = study.market(first.asset)
    today, *later = market.prices[market.index(first.start) :][:91]
    records = []
    for item in results:
        labels = item.labels
        record: dict[str, Any] = {"data": names.data_label(study), "model": labels.model}
        record["reads"] = names.strategy_name(labels.strategy)
        if isinstance(item, Missing):
            records.append({**record, "source": NOT_RECORDED, "note": item.command})
            continue
        weights, action = _fact_weights(item), item.actions[0]
        record |= {
            "source": item.source,
            **cutoff_flag(item),
            "action": "unreadable" if action is None else action,
        }
        records.append(
            {**record, "fact_weight": weights[0] if weights else "none given", "note": item.note}
        )
    note = (
        f"The next open was {100 * (later[0] / today - 1):+z.2f}% from this one. The highest of "
        f"the next {len(later)} opens was {100 * (max(later) / today - 1):+z.2f}% from it."
    )
    in_paper = study.paper == "cryptotrade" and first.regime == "reasoning"
    title = f"{first.asset} on {first.start}, from news alone"
    title = f"{title} (FS-ReasoningAgent's Figure 1)" if in_paper else names.titled(title, study)
    return Table.plain(
        "fsra_figure_1" if in_paper else f"{study.name}_case",
        title,
        records,
        [note, *model_notes(results.runs)],
    )


def _weights_record(results: Results) -> dict[str, Any]:
    weights = [weight for run in results.runs for weight in _fact_weights(run)]
    note = "" if results.runs else NOT_RECORDED
    if any(run.settings["form"] == "outlook" for run in results.runs):
        note = "the outlook form gives no weights"
    return {
        "runs": len(results.runs),
        "runs_not_recorded": len(results.missing),
        "decisions": sum(len(run.decisions) for run in results.runs),
        "with_weights": len(weights),
        "fact_weight": fmean(weights) if weights else None,
        "subjectivity_weight": 1 - fmean(weights) if weights else None,
        "lowest": min(weights, default=None),
        "highest": max(weights, default=None),
        "note": note,
    }


def weights_table(results: Results, study: Study) -> Table:
    """Average the weight that traders say they gave to facts, over all assets.

    Args:
        results: Runs of an agent that states its weights, such as "fs_reasoning".
        study: The study that they were run in.

    Returns:
        A row for each model and regime, with the mean weight from 0 to 1 and its range over days.
    """
    records = [
        {
            "model": model,
            "regime": regime,
            **_weights_record(results.select(model=model, regime=regime)),
        }
        for model, regime in dict.fromkeys((i.labels.model, i.labels.regime) for i in results)
    ]
    title = "Stated weights of facts and opinions"
    return study_table(study, "weights", title, records, runs=results.runs)


def weights_plot(table: Table) -> Plot:
    """Draw a `weights_table`: each model's mean weight of facts by regime, with its range."""
    records: Sequence[Any] = table.records
    models = list(dict.fromkeys(record["model"] for record in records))
    regimes = list(dict.fromkeys(record["regime"] for record in records))
    with canvas(table.caption, 2.8) as figure:
        axes = figure.subplots()
        for n, regime in enumerate(regimes):
            given = [r for r in records if r["regime"] == regime and r["with_weights"]]
            places = [models.index(r["model"]) + 0.12 * (n - (len(regimes) - 1) / 2) for r in given]
            style = {"color": COLOURS[n % len(COLOURS)], "label": regime, "gid": regime}
            axes.plot(places, [r["fact_weight"] for r in given], "os^D"[n % 4], **style)
            lowest, highest = ([r[end] for r in given] for end in ("lowest", "highest"))
            axes.vlines(places, lowest, highest, color=style["color"], linewidth=0.7)
        for place, model in enumerate(models):
            own = [record for record in records if record["model"] == model]
            if not any(record["with_weights"] for record in own):
                reason = max((record["note"] for record in own), key=len) or "no weights given"
                axes.text(
                    place, 0.6, reason.replace(" gives", "\ngives"), ha="center", color="#666666"
                )
        axes.axhline(0.5, color="black", linewidth=0.6)
        axes.set(
            xlim=(-0.5, len(models) - 0.5), ylim=(0, 1), ylabel="Weight of facts: mean and range"
        )
        axes.set_xticks(range(len(models)), models)
        figure.legend(loc="outside right upper")
    return Plot(table.name, figure)
