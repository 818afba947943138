"""Moved to `fsra.llm.model`."""

from fsra.llm.model import REFERENCE_MODEL, Model, labelled_apart, load_model

__all__ = ["REFERENCE_MODEL", "Model", "labelled_apart", "load_model"]
