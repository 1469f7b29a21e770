"""Ways to make the compiler faster. gcc's leave its objects as they are, and come in through cmake/launcher.sh."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os.path import relpath
from pathlib import Path

from torchbuild import data
from torchbuild.build import hooks, includes
from torchbuild.build.context import Context
from torchbuild.build.schedule import Compile
from torchbuild.build.shortcuts import openings, registration
from torchbuild.model import Plan
from torchbuild.owned import write_if_changed
from torchbuild.plan.jobs import gb_per_job
from torchbuild.plan.shortcuts import LARGE_HEAP, OF_REGISTRATION, PRECOMPILED_HEADERS

_LAUNCHER = "torchbuild/launcher"


def prepare(context: Context) -> None:
    """Write what the hooks look for, before configuring."""
    build_dir, plan = context.work.build_dir, context.plan
    registration.write_headers(context.work, plan.shortcuts)
    # Without ccache the launcher is part of every command, so it would outdate a folder's objects.
    has_objects = (build_dir / ".ninja_log").exists()
    if _needs_launcher(plan) and (_launcher_of(plan) or not has_objects):
        launcher = build_dir / _LAUNCHER
        launcher.parent.mkdir(parents=True, exist_ok=True)
        write_if_changed(launcher, (data.CMAKE / "launcher.sh").read_text())
        launcher.chmod(0o755)


@contextmanager
def used_for(
    compiles: Iterable[Compile], jobs: int, context: Context, env: Mapping[str, str]
) -> Iterator[Mapping[str, str]]:
    """Gives the variables under which ninja's compiles take the shortcuts. Precompiled headers last only as long."""
    plan, build_dir, ledger = context.plan, context.work.build_dir, context.work.ledger
    launcher, folder = build_dir / _LAUNCHER, build_dir / "torchbuild/shortcuts"
    # The objects of an earlier run count too.
    was_used = {name: folder.with_name(f"{name}.used") for name in (PRECOMPILED_HEADERS, LARGE_HEAP)}
    ledger.remove(folder)
    is_started = _needs_launcher(plan) and launcher.exists() and _launcher_of(plan) in ("", "ccache")
    if context.options.nodes == 1 and is_started and (steps := cxx_among(compiles, build_dir)):
        env = {**env, "CCACHE_PREFIX": f"{launcher} {env.get('CCACHE_PREFIX', '')}".strip()}
        if users := list_precompiled_headers(steps, build_dir, folder):
            context.remark(f"{users} files begin with headers that are precompiled")
            was_used[PRECOMPILED_HEADERS].touch()
        # With it any file may take as much as a memory-hungry one.
        if context.site.resources.memory_bytes / 2**30 >= jobs * gb_per_job(plan.profile, plan.cmake):
            list_for_large_heap(steps, build_dir, folder)
            was_used[LARGE_HEAP].touch()
    context.outcome.shortcuts = tuple(name for name, mark in was_used.items() if mark.exists())
    context.outcome.shortcuts += tuple(filter(hooks.reported(build_dir).get, OF_REGISTRATION))
    try:
        yield env
    finally:
        ledger.remove(folder)


def cxx_among(compiles: Iterable[Compile], build_dir: Path) -> list[Compile]:
    return [step for step in compiles if step.language == "CXX" and (build_dir / step.source).is_file()]


def list_precompiled_headers(steps: Sequence[Compile], build_dir: Path, folder: Path) -> int:
    """Write each header's text and the list of its sources. Returns the count of those."""
    path_of = includes.include_paths(build_dir)
    sources = {
        build_dir / step.source: openings.of_source(str(build_dir / step.source), step.flags, path_of(step))
        for step in steps
    }
    users: dict[openings.Opening, list[Path]] = defaultdict(list)
    for source, opening in openings.choose(sources).items():
        users[opening].append(source)
    for number, (opening, paths) in enumerate(users.items()):
        _list(paths, build_dir, folder / f"{number}.users")
        (folder / f"{number}.h").write_text("".join(f"#include <{name}>\n" for name in opening.headers))
    return sum(map(len, users.values()))


def list_for_large_heap(steps: Sequence[Compile], build_dir: Path, folder: Path) -> None:
    _list((build_dir / step.source for step in steps), build_dir, folder / LARGE_HEAP)


def _list(sources: Iterable[Path], build_dir: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # ccache makes paths relative.
    file.write_text("".join(f"{path}\n{relpath(path, build_dir)}\n" for path in sources))


def _needs_launcher(plan: Plan) -> bool:
    return PRECOMPILED_HEADERS in plan.shortcuts


def _launcher_of(plan: Plan) -> str:
    return Path(plan.cmake.get("CMAKE_CXX_COMPILER_LAUNCHER", "")).name
