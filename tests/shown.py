"""All that a study shows a strategy, of which prompts are made. It runs under any release."""

import fsra


def shown(study):
    found = {}
    for asset in study.assets:
        days = []

        def look(view, days=days):
            known = view.asset, view.price, view.cash, view.holdings, view.news, view.statistics()
            days.append(f"{view.day} {known} {view.bars()}")
            return (0.5, -0.5)[view.elapsed % 2]

        run = fsra.Lab(study).run(look, asset).one()
        found[asset] = [*days, run.entries[-1].net_worth, run.settings["costs"]]
    return found
