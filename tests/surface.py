"""Describe what programs can rely on: modules, names, arguments, flags and notebook parameters.

Run it in a checkout of a release to print the fixture that test_released.py holds later ones to.
"""

import argparse
import ast
import importlib
import inspect
import json
import pkgutil
from contextlib import suppress
from unittest.mock import patch

import fsra
from fsra import notebooks
from fsra.cli import main


def arguments(function):
    """Each argument's name, with a star if it goes only by keyword and = if it has a default."""
    with suppress(TypeError, ValueError):
        return [
            ("*" if p.kind is p.KEYWORD_ONLY else "")
            + p.name
            + ("" if p.default is p.empty else "=")
            for p in inspect.signature(function).parameters.values()
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
    return None


def _defined(module):
    """The public names that a module defines or exports."""
    names = set(getattr(module, "__all__", ()))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            found = (part for part in ast.walk(node) if isinstance(part, ast.Name))
            targets = {part.id for part in found if isinstance(part.ctx, ast.Store)}
            names |= targets & vars(module).keys()
    return sorted(name for name in names if not name.startswith("_"))


def _names(module):
    names = {}
    for name in _defined(module):
        value = getattr(module, name)
        is_ours = getattr(value, "__module__", "").startswith("fsra")
        names[name] = arguments(value) if is_ours and callable(value) else None
        if inspect.isclass(value) and name in getattr(module, "__all__", ()):
            for member in (member for member in vars(value) if not member.startswith("_")):
                method = getattr(value, member)
                names[f"{name}.{member}"] = arguments(method) if inspect.isroutine(method) else None
    return names


def modules():
    found = [module.name for module in pkgutil.walk_packages(fsra.__path__, "fsra.")]
    names = ["fsra", *(name for name in found if "._" not in name)]
    return {name: _names(importlib.import_module(name)) for name in names}


def flags():
    """Each command's flags, with the values that they take if those are listed."""
    with patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        with suppress(SystemExit):
            main([])
    return _flags(parse.call_args.args[0])


def _flags(parser):
    found = {parser.prog: {}}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                found |= _flags(command)
        else:
            found[parser.prog] |= dict.fromkeys(action.option_strings, tuple(action.choices or ()))
    return found


def parameters():
    return {path.stem: sorted(notebooks.defaults(path)) for path in notebooks.every()}


if __name__ == "__main__":
    parts = {"modules": modules(), "flags": flags(), "parameters": parameters()}
    for part, entries in parts.items():
        for name, entry in entries.items():
            print(json.dumps([part, name, entry]))
