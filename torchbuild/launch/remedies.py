"""When MPI does not start, find by trying what makes it start."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchbuild.launch import post_mortem, world
from torchbuild.launch.job import Setup
from torchbuild.launch.launcher import choose, schedulers_launcher
from torchbuild.launch.world import World
from torchbuild.model import Finding, Mpi, error
from torchbuild.recipes.remedies import known_remedies


@dataclass(frozen=True)
class Remedy:
    variables: dict[str, str]
    why: str
    is_indicated: bool


class Retries:
    """Together they get one more time limit, and none of them more than half of it."""

    def __init__(self, failed: World) -> None:
        self.failed = failed
        self.count = 0
        self._deadline = time.monotonic() + failed.setup.timeout

    def works(self, setup: Setup) -> bool:
        seconds = min(self._deadline - time.monotonic(), self.failed.setup.timeout / 2)
        if seconds < 1:
            return False
        self.count += 1
        retry = world.attempt(replace(setup, timeout=seconds), self.failed.library)
        return retry.formed and not post_mortem.too_few_nodes(setup, retry.job)

    def with_remedies(self, remedies: Sequence[Remedy]) -> Setup:
        variables = {name: value for remedy in remedies for name, value in remedy.variables.items()}
        return replace(self.failed.setup, variables={**self.failed.setup.variables, **variables})


def explain(failed: World, mpi: Mpi | None, interface: str = "") -> Finding:
    """The cause, with a fix that was seen to work if one is found. `interface` reaches the other nodes."""
    setup, job = failed.setup, failed.job
    assert setup.launcher
    if mpi and not setup.launcher.can_start(mpi):
        return wrong_launcher(setup, mpi, _symptom(failed))
    plain = post_mortem.unfinished("MPI", setup, job)
    if not job.events:
        return plain
    retries = Retries(failed)
    remedies = [] if failed.is_split else _remedies(failed, mpi, interface)
    indicated = [remedy for remedy in remedies if remedy.is_indicated]
    found = (
        _by_variables(retries, indicated)
        or _by_pmi(retries, mpi)
        or _by_variables(retries, [remedy for remedy in remedies if not remedy.is_indicated], also=indicated)
        or _by_launcher(retries, mpi)
    )
    if found:
        return found
    if failed.is_split:
        return wrong_launcher(setup, mpi, _symptom(failed))
    return replace(plain, fix=f"none of {retries.count} retries helped: show this to the site's staff; {plain.fix}")


def wrong_launcher(setup: Setup, mpi: Mpi | None, evidence: str) -> Finding:
    path = setup.launcher.path if setup.launcher else "The launcher"
    if setup.image and mpi and not mpi.launcher:
        cause = f"The image has {mpi.name}, which {path} does not start as one world."
        fix = "load an MPI of that family on the host, or try --launcher srun; or match the image: torchbuild container"
        return error("image-mpi-mismatch", cause, fix, evidence)
    cause = f"{path} does not belong to {mpi.name if mpi else 'this MPI'}: its ranks do not join one world."
    own = f": --launcher {mpi.launcher}" if mpi and mpi.launcher and mpi.launcher != path else ", or srun with --pmi"
    return error("wrong-launcher", cause, f"use this MPI's own launcher{own}", evidence)


def _symptom(failed: World) -> str:
    if failed.is_split:
        sizes = sorted({member.size for member in failed.members})
        return f"{failed.setup.layout.ranks} ranks were started, and each saw a world of size {sizes[0]}"
    return post_mortem.best_error_line(failed.job.other_lines) or post_mortem.rank_positions(failed.setup, failed.job)


def _remedies(failed: World, mpi: Mpi | None, interface: str) -> list[Remedy]:
    output = "\n".join(failed.job.other_lines)
    env = {**failed.setup.env, **failed.setup.variables}
    remedies = []
    for entry in known_remedies():
        variables = {name: value.format(interface=interface) for name, value in entry.set.items()}
        fits = not mpi or entry.abi in ("", mpi.abi)
        if fits and all(variables.values()) and not variables.items() <= env.items():
            remedies.append(Remedy(variables, entry.why, bool(re.search(entry.when, output))))
    return remedies


def _by_variables(retries: Retries, remedies: list[Remedy], also: Sequence[Remedy] = ()) -> Finding | None:
    needed = next(([remedy] for remedy in remedies if retries.works(retries.with_remedies([remedy]))), [])
    together = [*also, *remedies]
    if not needed and remedies and len(together) > 1 and retries.works(retries.with_remedies(together)):
        # Two faults at once. The last remedies cost the most speed, so they are the first to be left out.
        needed = together
        for remedy in reversed(together):
            rest = [other for other in needed if other is not remedy]
            needed = rest if len(rest) > 1 and retries.works(retries.with_remedies(rest)) else needed
    if not needed:
        return None
    cure = retries.with_remedies(needed)
    spelt = [" ".join(f"{name}={value}" for name, value in remedy.variables.items()) for remedy in needed]
    reasons = "; and ".join(f"{text}, {remedy.why}" for text, remedy in zip(spelt, needed, strict=True))
    cause = f"MPI {'hangs' if retries.failed.job.ending.timed_out else 'fails'} as it is. It works with {reasons}."
    fix = f"export {' '.join(spelt)}\nThis line worked: {cure.line}"
    return error("mpi-needs-setting", cause, fix, _symptom(retries.failed))


def _by_pmi(retries: Retries, mpi: Mpi | None) -> Finding | None:
    setup = retries.failed.setup
    # Had the user named none, all of them would have been tried by now, unless the first one hung.
    if not setup.launcher or not (setup.launcher.pmi_was_named or retries.failed.job.ending.timed_out):
        return None
    cure = next(filter(retries.works, world.with_other_pmis(setup)), None)
    if not cure or not cure.launcher:
        return None
    used, name = setup.launcher.pmi or "the site's default", cure.launcher.pmi
    cause = f"srun with {used} as its PMI does not start {mpi.name if mpi else 'this MPI'} as one world."
    fix = f"use --pmi {name} here, and srun --mpi={name} in your jobs" if name else "leave out --pmi and srun's --mpi"
    return error("wrong-pmi", cause, f"{fix}\nThis line worked: {cure.line}", _symptom(retries.failed))


def _by_launcher(retries: Retries, mpi: Mpi | None) -> Finding | None:
    setup = retries.failed.setup
    assert setup.launcher
    if setup.image and setup.image.needs_srun:
        return None
    for path in (mpi and mpi.launcher, schedulers_launcher()):
        if path and path != setup.launcher.path and retries.works(cure := replace(setup, launcher=choose(mpi, path))):
            cause = f"{setup.launcher.path} does not start {mpi.name if mpi else 'this MPI'} as one world here."
            fix = f"use --launcher {path}\nThis line worked: {cure.line}"
            return error("wrong-launcher", cause, fix, _symptom(retries.failed))
    return None
