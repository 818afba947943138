"""The settings behind a user's table, in a sentence."""

from collections.abc import Sequence

from fsra.llm.profile import Model
from fsra.run import Run
from fsra.run.portfolio import PortfolioRun


def settings_notes(runs: Sequence[Run]) -> list[str]:
    """The protocol, the costs, the repeats and how each model was asked."""
    if not runs:
        return []
    parts = [f"{run.labels.protocol} protocol" for run in runs]
    parts += [_costs(run) for run in runs]
    agents = [run for run in runs if run.calls]
    if agents:
        repeats = 1 + max(run.labels.repeat for run in agents)
        parts.append(f"{repeats} run{'s' if repeats > 1 else ''} of each agent")
    parts += [_model(call.request.model) for run in agents for call in run.decisions[0].every_call]
    return [f"Settings: {'; '.join(dict.fromkeys(parts))}."]


def _costs(run: Run) -> str:
    text = f"a fee of {100 * run.costs.fee:g}%"
    if run.costs.gas:
        text += f" and a gas charge of {run.costs.gas:g}"
    if run.costs.overdraft:
        text += ", with overdraft"
    share = 0 if isinstance(run, PortfolioRun) else run.costs.starting_share
    return f"{text}, starting {f'{share:.0%} invested' if share else 'in cash'}"


def _model(model: Model) -> str:
    sampling = [f"{name} {value}" for name, value in sorted(model.sampling.items())]
    limits = f"up to {model.report_tokens} tokens a report and {model.decision_tokens} a decision"
    return f"{model.label} with {', '.join([*sampling, f'the {model.form} form', limits])}"
