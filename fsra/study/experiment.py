"""The `[experiment]` of a study file: what is run, and with which options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fsra.files import check_keys

KEYS = {"strategies": list[str], "against": str, "assets": list[str]}
_NAMES_A_FILE = re.compile(r"(sleeves:|)(.+\.(?:py|(?i:toml)))(:[\w+]*|)")


class NamedFile(NamedTuple):
    """The parts of a name such as "sleeves:agents/debate.toml:no_bear"."""

    before: str
    path: Path
    after: str

    @classmethod
    def of(cls, name: str) -> "NamedFile | None":
        found = _NAMES_A_FILE.fullmatch(name)
        if not found:
            return None
        return cls(found[1], Path(found[2].replace("\\", "/")), found[3])

    @property
    def is_python(self) -> bool:
        """Also for a file named ".py", which has no suffix."""
        return self.path.name.endswith(".py")

    def at(self, path: Path) -> str:
        """The same name, with its file in another place."""
        return f"{self.before}{path.as_posix()}{self.after}"


def seen_from(folder: Path, name: str) -> str:
    """A strategy's or a model's name, with any file in it taken as relative to `folder`."""
    named = NamedFile.of(name)
    return named.at(folder / named.path) if named else name


@dataclass(frozen=True)
class Experiment:
    """What a study runs, unless flags or arguments say otherwise.

    Args:
        strategies: Their names, as `Lab.run` takes them.
        against: The strategy or the model that the others are compared with.
        assets: Symbols, or names of baskets. The default is every asset.
        options: The other keys as they were written, such as `models`. A `Lab` checks them.
        folder: What the paths among the options are relative to.
    """

    strategies: Sequence[str] = ()
    against: str = ""
    assets: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = Path()


def read_experiment(table: Mapping[str, Any], path: Path) -> Experiment:
    own = {key: value for key, value in table.items() if key in KEYS}
    for key in ("strategies", "assets"):
        if isinstance(own.get(key), str):
            own[key] = [own[key]]
    check_keys(own, KEYS, f"{path}, experiment")
    return Experiment(
        strategies=[seen_from(path.parent, name) for name in own.get("strategies", ())],
        against=seen_from(path.parent, own.get("against", "")),
        assets=own.get("assets", ()),
        options={key: value for key, value in table.items() if key not in KEYS},
        folder=path.parent,
    )
