"""Someone else's study runs no code and reads no file outside its folder, unless it is allowed."""

from collections.abc import Iterator
from pathlib import Path

from fsra import paths
from fsra.errors import InputError, option
from fsra.files import is_settings_file, read_settings
from fsra.study.experiment import NamedFile
from fsra.study.study import SHIPPED, Study

DATA_KEYS = ("prices", "statistics", "news", "history", "filings")


def check_trusted(study: Study) -> None:
    """The kit's studies may do anything, and so may those in the folder where the user works."""
    path = study.path
    if path is None or path.parent == SHIPPED or paths.is_own(path):
        return
    cure = f"Read it first. If you trust it, give {option('allow_python', True)}"
    if python := [str(own.path) for own in _strategy_files(study) if own.is_python]:
        raise InputError(
            f"{path} is not in the folder where you work, and runs Python, which could do anything "
            f"that you can: {', '.join(dict.fromkeys(python))}. {cure}."
        )
    if outside := file_outside(study, path.parent):
        raise InputError(
            f"{path} is not in the folder where you work, and reads {outside}, which is outside "
            f"its own folder and could be sent to a model. {cure}, or copy that file beside it."
        )


def file_outside(study: Study, folder: Path) -> Path | None:
    """The first file that a study names which is neither in `folder` nor the kit's own data."""
    for file in _files_named(study):
        if not (paths.is_inside(file, folder) or paths.is_inside(file, paths.DATA / "sample")):
            return file
    return None


def _files_named(study: Study) -> Iterator[Path]:
    """Each is yielded before it is opened, so that it can be refused first."""
    for asset in study.assets.values():
        for name in filter(None, (getattr(asset, key) for key in DATA_KEYS)):
            if not study.pinned(name):
                yield from _with_contents(study.file(name))
    yield from (own.path for own in _strategy_files(study))
    experiment = study.experiment
    if prompts := experiment.options.get("prompts"):
        yield from _with_contents(experiment.folder / str(prompts).replace("\\", "/"))
    models = experiment.options.get("models", [])
    names = [
        *(models if isinstance(models, list) else [models]),
        experiment.options.get("embedder"),
    ]
    seen: set[Path] = set()
    for name in filter(is_settings_file, names):
        yield from _profiles(experiment.folder / str(name).replace("\\", "/"), seen)


def _with_contents(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir():
        yield from (file for file in path.rglob("*") if file.is_symlink())


def _strategy_files(study: Study) -> list[NamedFile]:
    """An agent's templates need no look here, since none may ever leave its folder."""
    names = (*study.experiment.strategies, study.experiment.against)
    return [named for named in map(NamedFile.of, names) if named]


def _profiles(path: Path, seen: set[Path]) -> Iterator[Path]:
    """A model's profile, and those of its roles and its embedder."""
    yield path
    if not path.is_file() or path.resolve() in seen:
        return
    seen.add(path.resolve())
    profile = read_settings(path)
    roles = profile.get("roles")
    others = [profile.get("embedder"), *(roles.values() if isinstance(roles, dict) else ())]
    for other in filter(is_settings_file, others):
        yield from _profiles(path.parent / str(other), seen)
