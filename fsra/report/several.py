from fsra.report.exhibit import Several

__all__ = ["Several"]
