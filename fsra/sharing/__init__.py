"""Bundles that replay anywhere, and journals of forward decisions. Nothing else needs this folder.

`bundle` writes an experiment into an `archive`, and `replay` runs it again. `forward` decides a day
under its `forward_plan`, and appends it to a `journal` with `snapshots` of the files. `review`
judges the journal.
"""
