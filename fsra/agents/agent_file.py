"""An agent as a TOML file of roles and their prompts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.agents import templates
from fsra.agents.graph import INPUTS, Agent, Role
from fsra.errors import InputError, unknown
from fsra.files import check_keys, read_settings

MOST_ROUNDS = 20
_KEYS = {"name": str, "weighs": bool, "market_days": int, "history_days": int, "roles": dict}
_ROLE_KEYS = {"prompt": str, "template": str, "slots": dict[str, list[str]], "rounds": int}


def read_agent(path: Path) -> Agent:
    """Roles run in the order of the file, and the last one trades. Slots name their inputs."""
    path = paths.locate(path)
    settings = read_settings(path)
    check_keys(settings, _KEYS, str(path), "roles")
    tables = settings.pop("roles")
    for name, table in tables.items():
        _check_role(name, table, f"{path}, roles.{name}")
    if any(settings.get(key, 1) < 1 for key in ("market_days", "history_days")):
        raise InputError(
            f"{path}: market_days and history_days are numbers of days. Give 1 or more."
        )
    if tables and [*tables.values()][-1].get("rounds", 1) > 1:
        raise InputError(f"{path}: the last role trades, once a day. Add a role after the rounds.")
    roles: list[Role] = []
    for name, turn in _turns(tables):
        try:
            roles.append(_role(name, turn, tables, roles, path.parent))
        except InputError as error:
            raise InputError(f"{path}, roles.{name}: {error}") from None
    return Agent(settings.pop("name", path.stem), tuple(roles), **settings)


def template_files(path: Path) -> list[Path]:
    """The user's own files that an agent's roles name. The kit's templates are not among them."""
    tables = read_settings(path).get("roles")
    roles = tables.values() if isinstance(tables, dict) else ()
    names = (str(own["template"]) for own in roles if isinstance(own, dict) and "template" in own)
    files = (path.parent / f"{name.removesuffix('.txt')}.txt" for name in names)
    return [
        file for file in files if file.exists() or not (templates.BUILT_IN / file.name).exists()
    ]


def _check_role(name: str, table: Any, where: str) -> None:
    check_keys(table, _ROLE_KEYS, where)
    if not name.isidentifier():
        raise InputError(f"{where}: a role's name is a slot. Use letters, digits and underscores.")
    if ("prompt" in table) == ("template" in table):
        raise InputError(f"{where} needs either its `prompt`, or a `template` that names a file.")
    if not 1 <= table.get("rounds", 1) <= MOST_ROUNDS:
        raise InputError(f"{where}: rounds is {table['rounds']}. Give 1 to {MOST_ROUNDS}.")


def _turns(tables: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each role with the name of its call. Neighbours with the same `rounds` take turns."""
    for rounds, names in groupby(tables, key=lambda name: tables[name].get("rounds", 1)):
        speakers = list(names)
        for number in range(1, rounds + 1):
            for name in speakers:
                yield name, name if rounds == 1 else f"{name}_round_{number}"


def _role(
    name: str, turn: str, tables: Mapping[str, Any], earlier: Sequence[Role], folder: Path
) -> Role:
    table = tables[name]
    if "prompt" in table:
        text = templates.tidied(table["prompt"])
    else:
        text = templates.read(table["template"].removesuffix(".txt"), folder)
    if name == [*tables][-1] and "answer" not in templates.slots(text):
        text += "\n\n{answer}"
    declared = table.get("slots", {})
    if unused := declared.keys() - set(templates.slots(text)):
        raise InputError(f"Its prompt never uses the slot {{{min(unused)}}}. Add that slot.")

    inputs, removed, gathers = [], [], []
    for slot in templates.slots(text):
        if slot in INPUTS and slot not in declared:
            inputs.append(slot)
        elif slot not in (*templates.COMMON_SLOTS, "answer"):
            spoken = _spoken(declared.get(slot, [slot]), table, tables, earlier)
            inputs += spoken
            if not spoken:  # in the first round
                removed.append(slot)
            elif spoken != [slot]:
                gathers.append((slot, tuple(spoken)))
    return Role(turn, name, tuple(inputs), tuple(removed), text, tuple(gathers), speaker=name)


def _spoken(
    speakers: Sequence[str], table: Any, tables: Mapping[str, Any], earlier: Sequence[Role]
) -> list[str]:
    """The calls that these roles have made so far, in order."""
    for speaker in speakers:
        if speaker not in tables:
            raise unknown("slot or role", speaker, [*tables, *INPUTS])
        debates = table.get("rounds", 1) == tables[speaker].get("rounds", 1) > 1
        if not debates and all(role.speaker != speaker for role in earlier):
            raise InputError(f"It reads {speaker}, which comes later. Move that role above it.")
    return [role.name for role in earlier if role.speaker in speakers]
