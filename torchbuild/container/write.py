"""Write a recipe and its build context. Nothing of the user's is lost, even with --force."""

import filecmp
import os
import re
import shutil
import tempfile
from pathlib import Path

from torchbuild import data, owned
from torchbuild.container.files import ContainerFiles
from torchbuild.model import UsageError
from torchbuild.source.mirror import mirror

_RECIPE_FILE = re.compile(r"(?i)(.+\.)?(docker|container)file(\..+)?|.+\.def")
_SIGNATURE = b"Written by `torchbuild container`"
_BYTECODE = shutil.ignore_patterns("__pycache__")


def names_a_file(path: Path) -> bool:
    return not path.is_dir() and (path.exists() or bool(_RECIPE_FILE.fullmatch(path.name)))


def write(recipe: ContainerFiles, path: Path, *, force: bool) -> list[Path]:
    """The whole context into a folder, or the recipe alone into a file. All is made before anything is replaced.

    Returns what was written, and then what was set aside.
    """
    is_file = names_a_file(path)
    if is_file and path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file.", "leave out --output to print the recipe", "output-exists")
    folder = path.parent if is_file else path
    if not is_file:
        _refuse_nested_copies(recipe, folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".torchbuild-", dir=folder) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        (draft / (path.name if is_file else recipe.name)).write_text(recipe.text, encoding="utf-8")
        if not is_file:
            _add_context(recipe, draft, folder)
        names = sorted(entry.name for entry in draft.iterdir())
        changed = [name for name in names if not _is_same(draft / name, folder / name)]
        ledger = owned.Ledger(folder, "name another --output", "output-exists")
        taken = [folder / name for name in changed if os.path.lexists(folder / name)]
        _refuse_to_replace(taken, ledger, force=force)
        # The recipe alone gets no ledger, and is known by its first lines.
        aside = [owned.set_aside(old) for old in taken if not (_is_ours(old, ledger) or _is_signed(old))]
        for name in changed:
            if (folder / name).is_dir():
                ledger.remove(*filter(ledger.owns, owned.files_in(folder / name)))
                (folder / name).rename(Path(scratch, f"{name}.bytecode"))
            if not is_file:
                ledger.adopt(folder / file.relative_to(draft) for file in owned.files_in(draft / name))
            (draft / name).replace(folder / name)
        ledger.release_absent()
    return [*(folder / name for name in names), *aside]


def _refuse_nested_copies(recipe: ContainerFiles, folder: Path) -> None:
    for name, source in _carried(recipe).items():
        copy, source = (folder / name).resolve(), source.resolve()
        if copy != source and (copy.is_relative_to(source) or source.is_relative_to(copy)):
            raise UsageError(f"{source} cannot be copied to {copy}: one holds the other.", "name another --output")


def _refuse_to_replace(taken: list[Path], ledger: owned.Ledger, *, force: bool) -> None:
    for path in taken:
        if not (path.is_file() or _is_our_copy(path, ledger)):
            cause = f"{path} is nothing that torchbuild made, so not even --force replaces it."
            raise UsageError(cause, "name another --output", "output-exists")
    if taken and not force:
        cause = f"{ledger.root} already has {', '.join(path.name for path in taken)}, with other contents."
        raise UsageError(cause, "name another --output, or replace them with --force", "output-exists")


def _is_ours(path: Path, ledger: owned.Ledger) -> bool:
    return all(ledger.owns(file) for file in owned.files_in(path) if file.suffix != ".pyc")


def _is_our_copy(path: Path, ledger: owned.Ledger) -> bool:
    """Whether we made this folder, whatever has been put into it since. A clone may well have its name."""
    if not path.is_dir() or path.is_symlink() or (path / ".git").exists():
        return False
    if any(map(ledger.owns, owned.files_in(path))):
        return True
    # A context from before there were ledgers has a recipe of ours that copies the folder.
    recipes = (file for file in ledger.root.iterdir() if _RECIPE_FILE.fullmatch(file.name) and _is_signed(file))
    copies = re.compile(rf"(?m)^(COPY | {{4}}){re.escape(path.name)} /")
    return any(copies.search(recipe.read_text(errors="replace")) for recipe in recipes)


def _is_signed(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(200)


def _add_context(recipe: ContainerFiles, draft: Path, folder: Path) -> None:
    (draft / "run.sh").write_text(recipe.run_script, encoding="utf-8")
    (draft / "run.sh").chmod(0o755)
    for name, text in recipe.more_files.items():
        (draft / name).write_text(text, encoding="utf-8")
    if recipe.name == "Dockerfile":
        (draft / ".dockerignore").write_text("*.sif\n*.sqsh\n*.sqfs\n/torch-mpi.tar\n/root\n")
    for name, source in _carried(recipe).items():
        if (folder / name).resolve() == source.resolve():
            continue  # it is where the recipe looks for it, and must never be replaced by its own copy
        if name == "torchbuild":
            for part, copy in ((source, ""), (data.RECIPES, "recipes"), (data.CMAKE, "cmake")):
                shutil.copytree(part, draft / name / copy, ignore=_BYTECODE, dirs_exist_ok=True)
            # Ranks may run as any user, whatever the umask of this one.
            for entry in (draft / name, *(draft / name).rglob("*")):
                entry.chmod(0o755 if entry.is_dir() else 0o644)
        elif source.is_dir():
            mirror(source, draft / name, draft.parent / f"{name}.json")
        else:
            shutil.copyfile(source, draft / name)


def _carried(recipe: ContainerFiles) -> dict[str, Path]:
    return {"torchbuild": data.PACKAGE} | {name: Path(p) for name, p in recipe.carried.items()}


def _is_same(new: Path, old: Path) -> bool:
    if new.is_symlink():
        return old.is_symlink() and new.readlink() == old.readlink()
    if not (new.is_dir() and old.is_dir()):
        return old.is_file() and filecmp.cmp(new, old, shallow=False)
    names = {entry.name for folder in (new, old) for entry in folder.iterdir()} - {"__pycache__"}
    return all(os.path.lexists(new / name) and _is_same(new / name, old / name) for name in names)
