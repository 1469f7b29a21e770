"""The one check that a way of starting ranks gives one MPI world of the right size. It needs no torch or compiler."""

from dataclasses import dataclass, replace

from torchbuild.launch import post_mortem
from torchbuild.launch.job import Job, Setup
from torchbuild.launch.launcher import Layout
from torchbuild.model import Finding, Mpi, error, warning
from torchbuild.ranks.programs import all_reduce
from torchbuild.ranks.programs.all_reduce import THREAD_LEVELS
from torchbuild.ranks.programs.events import Ended, Joined, Started
from torchbuild.recipes import mpi as mpi_recipe

# An MPI that cannot start at all is the next launch's to explain, and should not be waited for twice.
_SECONDS_FOR_A_PAIR = 30


@dataclass(frozen=True)
class World:
    setup: Setup
    library: str
    job: Job

    @property
    def members(self) -> list[Joined]:
        return self.job.events_of(Joined)

    @property
    def is_split(self) -> bool:
        return any(member.size != self.setup.layout.ranks for member in self.members)

    @property
    def formed(self) -> bool:
        return self.job.ending.ok and len(self.members) == self.setup.layout.ranks and not self.is_split

    @property
    def thread_level(self) -> str:
        return min((member.thread_level for member in self.members), key=THREAD_LEVELS.index)

    def wrong_values(self) -> list[Finding]:
        if not (wrong := [member for member in self.members if not member.is_right]):
            return []
        cause = f"MPI_Allreduce gave wrong sums on {post_mortem.hosts_of(wrong)}, first on rank {wrong[0].rank}."
        fix = "do not compute with this MPI on these nodes: tell the site's staff, and choose another with --mpi"
        return [error("wrong-values", cause, fix)]

    def lacks_threads(self, mpi: Mpi) -> list[Finding]:
        if THREAD_LEVELS.index(self.thread_level) >= THREAD_LEVELS.index("serialized"):
            return []
        has = f"MPI_THREAD_{self.thread_level.upper()}"
        cause = f"{mpi.name} provides only {has}, and PyTorch needs MPI_THREAD_SERIALIZED."
        return [error("mpi-thread-level", cause, "choose a build of it with thread support: --mpi PREFIX")]


def gpu_transport_switches() -> set[str]:
    """The variables with which MPI_Init aborts unless the program has linked a GPU transport, as Cray's does."""
    flavors = mpi_recipe.recipe().flavors.values()
    return {name for flavor in flavors if flavor.gpu_transports for name in flavor.gpu_switches}


def attempt(setup: Setup, library: str, *, with_float16: bool = False) -> World:
    # The program has no GPU buffers, and links no transport for them.
    switches_off = dict.fromkeys(gpu_transport_switches() & {*setup.env, *setup.variables}, "0")
    job = setup.run(all_reduce.__name__, library=library, variables=switches_off, with_float16=with_float16)
    return World(setup, library, job)


def dies_of_float16(setup: Setup, mpi: Mpi, library: str) -> list[Finding]:
    """MPICH's mpi.h names a float16 even if its library lacks one, and PyTorch's own backend goes by the header."""
    if mpi.abi != "mpich":
        return []
    pair = replace(setup, layout=Layout(2), timeout=min(setup.timeout, _SECONDS_FOR_A_PAIR))
    job = attempt(pair, library, with_float16=True).job
    begun, ended = {each.check for each in job.events_of(Started)}, {each.check for each in job.events_of(Ended)}
    if "float16" not in begun - ended:
        return []
    cause = (
        f"{mpi.name} fails to sum float16, even without torch. "
        "With PyTorch's own MPI backend, a float16 tensor may abort or hang a job."
    )
    fix = "send float32, or use torchbuild's backend, which needs no such type: torchbuild build --addon --replace"
    return [warning("mpi-lacks-float16", cause, fix, post_mortem.best_error_line(job.other_lines))]


def with_other_pmis(setup: Setup) -> list[Setup]:
    if not setup.launcher:
        return []
    return [replace(setup, launcher=replace(setup.launcher, pmi=name)) for name in setup.launcher.other_pmis]


def form(setup: Setup, library: str) -> World:
    """Form a world with the first PMI type that works, unless the user named one. If none does, the first attempt.

    Any launcher gives a world of one, so one rank is tried as two.
    """
    if setup.layout.ranks == 1:
        setup = replace(setup, layout=Layout(2))
    first = attempt(setup, library)
    if first.formed or not first.job.events or not setup.launcher or setup.launcher.pmi_was_named:
        return first
    world = first
    for other in with_other_pmis(setup):
        # A type that hangs is rare, and each further one would cost as much again.
        if world.job.ending.timed_out:
            break
        if (world := attempt(other, library)).formed:
            return world
    return first
