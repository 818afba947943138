"""Prompt templates: text files with `{slots}`, in paragraphs that an ablation can drop."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from fsra import paths
from fsra.errors import InputError
from fsra.files import read_text

BUILT_IN = Path(__file__).parent / "prompts"
COMMON_SLOTS = ("asset", "kind", "date", "currency")  # any template may use these
_SLOT = re.compile(r"\{(\w+)\}")
# A slot as other template languages write it: with spaces, a format, an index or an attribute.
_NEARLY_A_SLOT = re.compile(
    r"\{(?!\w+\})\s*([A-Za-z_]\w*)(?:[.!-]\w+|\[[\w:-]*\]|:[<>^,.\d]*[dfs%])*\s*\}"
)


def check_folder(folder: str | Path | None) -> None:
    """Refuse a folder of prompts that is named and does not exist."""
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"The prompt folder {folder} does not exist. Check the path.")


def tidied(text: str) -> str:
    """Without the spaces that editors add or remove, which must not change a prompt."""
    return "\n".join(line.rstrip() for line in text.strip().split("\n"))


def read(name: str, folder: str | Path | None = None) -> str:
    """A template from the user's folder if it is there, or else the kit's own."""
    check_folder(folder)
    for home in filter(None, (folder, BUILT_IN)):
        path = Path(home) / f"{name}.txt"
        if not paths.is_inside(path, Path(home)):
            raise InputError(
                f"The template {name}.txt leads outside {Path(home).resolve()}, so its text is not "
                "sent to a model. Copy it into that folder."
            )
        if path.is_file():
            return tidied(read_text(path))
    raise InputError(f"There is no template {name}.txt in {folder or BUILT_IN}. Create that file.")


def slip_in(template: str) -> str:
    """What is wrong with a near miss such as "{ news }", if a template has one."""
    if not (slip := _NEARLY_A_SLOT.search(template)):
        return ""
    return (
        f"A prompt has {slip[0]}, which is no slot and would be sent as it is. Write "
        f"{{{slip[1]}}}, with nothing else between the braces, or leave the braces out."
    )


@lru_cache(maxsize=256)
def _parts(template: str) -> tuple[str, ...]:
    """Plain text and the names of slots, in turn."""
    return tuple(_SLOT.split(template))


def slots(template: str) -> list[str]:
    """The names of its slots, each once, in the order in which they first stand."""
    return list(dict.fromkeys(_parts(template)[1::2]))


def check_slots(name: str, template: str, inputs: Collection[str]) -> None:
    """Refuse a slot that nothing fills, and an input that has no slot."""
    used = set(slots(template))
    if unfilled := sorted(used - {*inputs, *COMMON_SLOTS}):
        raise InputError(
            f"{name}.txt has the slot {{{unfilled[0]}}}, which nothing fills. Remove it, or use "
            f"one of: {', '.join(sorted({*inputs, *COMMON_SLOTS}))}."
        )
    if unused := sorted({*inputs} - used):
        raise InputError(
            f"{name}.txt never uses its input {{{unused[0]}}}. Add that slot in a paragraph of its "
            "own, or remove the input from the role."
        )


def drop(template: str, removed: Collection[str]) -> str:
    """The template less each paragraph that holds a removed slot."""
    return "\n\n".join(p for p in template.split("\n\n") if set(slots(p)).isdisjoint(removed))


def fill(template: str, values: Mapping[str, str]) -> str:
    """One pass, so that braces in an article or a reply are never taken for slots."""
    parts = list(_parts(template))
    parts[1::2] = [values[slot] for slot in parts[1::2]]
    return "".join(parts)
