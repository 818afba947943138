"""Tables and figures. Each shows itself in a notebook and saves itself to files."""

from fsra.report import answers
from fsra.report.answer import answer, listing, recorded
from fsra.report.datasets import news_table, splits_tables
from fsra.report.exhibit import study_table
from fsra.report.explorer import explore
from fsra.report.figures import ends_agree, equity_plot, position_plot, positions_agree, splits_plot
from fsra.report.graphs import graph_plot, networks_table, removals_table, wirings_plot
from fsra.report.memory import memory_activity_table, memory_table
from fsra.report.plot import STYLE, Plot
from fsra.report.portfolios import allocation_plot
from fsra.report.positions import investorbench_table
from fsra.report.reasoning import SideBySide, case_table, weights_plot, weights_table
from fsra.report.results import reproduced, results_table
from fsra.report.several import Several, equity_plots, results_tables
from fsra.report.table import Table

__all__ = [
    "STYLE",
    "Plot",
    "Several",
    "SideBySide",
    "Table",
    "allocation_plot",
    "answer",
    "answers",
    "case_table",
    "ends_agree",
    "equity_plot",
    "equity_plots",
    "explore",
    "graph_plot",
    "investorbench_table",
    "listing",
    "memory_activity_table",
    "memory_table",
    "networks_table",
    "news_table",
    "position_plot",
    "positions_agree",
    "recorded",
    "removals_table",
    "reproduced",
    "results_table",
    "results_tables",
    "splits_plot",
    "splits_tables",
    "study_table",
    "weights_plot",
    "weights_table",
    "wirings_plot",
]
