"""Bundles that replay anywhere, and journals of forward decisions. Nothing else needs this folder.

`bundle` writes an experiment as a zip file, and `replay` opens one and runs it again. `forward`
decides a day under its `forward_plan` and appends it to a `journal`, which `review` judges.
"""
