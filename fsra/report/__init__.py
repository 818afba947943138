"""Tables and figures. Each shows itself in a notebook and saves itself to files."""

from fsra.report.exhibit import Findings, Several, answer, recorded, study_table
from fsra.report.explorer import explore
from fsra.report.figures import equity_plot, equity_plots, graph_plot, removals_table, wirings_plot
from fsra.report.plot import STYLE, Plot
from fsra.report.results import reproduced, results_table, results_tables
from fsra.report.tables import Table
from fsra.run.methods import listing

__all__ = [
    "STYLE",
    "Findings",
    "Plot",
    "Several",
    "Table",
    "answer",
    "equity_plot",
    "equity_plots",
    "explore",
    "graph_plot",
    "listing",
    "recorded",
    "removals_table",
    "reproduced",
    "results_table",
    "results_tables",
    "study_table",
    "wirings_plot",
]
