"""Moved."""

from fsra.run.run import Ledger, Run


class _Meta(type):
    def __instancecheck__(cls, item: object) -> bool:
        return isinstance(item, Run) and item.market.is_basket

    def __call__(cls, *given, **more):  # type: ignore[no-untyped-def]
        return Run(*given, **more)


class PortfolioRun(metaclass=_Meta):
    pass


PortfolioLedger = Ledger
