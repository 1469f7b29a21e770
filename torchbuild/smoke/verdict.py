"""From what the ranks said to a result for each check. Silence is never a pass."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from torchbuild.launch import Job, Setup, post_mortem, remedies
from torchbuild.model import Finding, Mpi, Result, Status, error, note
from torchbuild.ranks.programs import check_names
from torchbuild.ranks.programs.events import Ended, NoLibuv, Started
from torchbuild.smoke.installed import is_same_library


@dataclass(frozen=True)
class Case:
    backend: str
    device: str
    setup: Setup
    mpi: Mpi | None = None
    built_against: str = ""
    bench: bool = False
    lacking: dict[str, str] = field(default_factory=dict)
    """The reason for each check that is not tried, since the library below torch would die of it."""

    @property
    def checks(self) -> tuple[str, ...]:
        return check_names.checks(self.backend, self.bench)

    @property
    def label(self) -> str:
        return self.backend if self.device == "cpu" else f"{self.backend} on {self.device}"

    def result(self, check: str, status: Status, detail: str = "") -> Result:
        return Result(self.backend, self.device, check, self.setup.layout.ranks, status, detail)

    def all_checks(self, status: Status, detail: str) -> list[Result]:
        return [self.result(check, status, detail) for check in self.checks]


def judge(case: Case, job: Job, site_fault: Callable[[], Finding | None]) -> tuple[list[Result], list[Finding]]:
    """`site_fault` is asked for a better cause if the backend did not start."""
    ends = defaultdict(list)
    for event in job.events_of(Ended):
        ends[event.check].append(event)
    refusal = next((event for event in ends["all_reduce"] if event.status == "unsupported"), None)
    left_out = case.checks[case.checks.index("all_reduce") + 1 : -1] if refusal else ()
    finished = {
        check
        for check, events in ends.items()
        if sum(event.status != "fail" for event in events) == case.setup.layout.ranks
    }
    failed_check, problem = _failure(case, job, next(c for c in case.checks if c not in {*finished, *left_out}))
    if failed_check in ("init", "world_size"):
        problem = site_fault() or problem
    findings = [problem] if problem else []
    results = []
    for check in case.checks:
        if problem and check == failed_check:
            results.append(case.result(check, "fail", problem.cause))
        elif refusal and check in left_out:
            results.append(case.result(check, "unsupported", refusal.detail))
        elif problem and check not in finished:
            results.append(case.result(check, "skipped", f"{failed_check} failed"))
        elif check == "mpi_library" and (swapped := _swapped_library(case, ends[check])):
            # The checks after it still say whether that other library works.
            results.append(case.result(check, "fail", swapped.cause))
            findings.append(swapped)
        elif check == "clean_exit":
            results.append(case.result(check, "pass"))
        else:
            worst = min(ends[check], key=lambda event: event.status == "pass")
            results.append(case.result(check, worst.status, worst.detail))
    if job.events_of(NoLibuv):
        cause = "This torch has no libuv, so tcp:// and env:// start-up fail by default. The mpi backend uses neither."
        findings.append(note("no-libuv", cause, "for gloo, nccl and torchrun: export USE_LIBUV=0"))
    return results, findings


def _failure(case: Case, job: Job, first_unfinished: str) -> tuple[str, Finding | None]:
    """The check to blame. A rank that failed says more than one that it left waiting in an earlier check."""
    first = post_mortem.first_failure(job)
    if isinstance(first, Ended):
        return first.check, _raised(case, job, first)
    if first_unfinished == "clean_exit":
        return first_unfinished, None if job.ending.ok else _unclean_exit(case, job)
    ended = {end.check for end in job.events_of(Ended) if first and end.rank == first.rank}
    begun = [start.check for start in job.events_of(Started) if first and start.rank == first.rank and start.check]
    check = begun[-1] if begun and begun[-1] not in ended else first_unfinished
    return check, post_mortem.unfinished(case.label, case.setup, job)


def _raised(case: Case, job: Job, event: Ended) -> Finding:
    detail = "\n".join(event.detail.strip().splitlines()[:4])
    if event.check == "world_size":
        return remedies.wrong_launcher(case.setup, case.mpi, detail.partition("\n")[0])
    where = f"{case.label}: {event.check} failed on rank {event.rank} ({event.host})."
    if event.has_wrong_values:
        fix = "do not train with this torch; see whether MPI itself is sound with torchbuild doctor, then rebuild"
        return error("wrong-values", where, fix, detail)
    return error("check-failed", where, f"see all of its output with --debug; it was started by: {job.command}", detail)


def _unclean_exit(case: Case, job: Job) -> Finding:
    cause = f"{case.label}: the values were right, and then the job {job.ending.outcome} while shutting down."
    evidence = post_mortem.best_error_line([line for line in job.other_lines if "Warning" not in line])
    return error("unclean-exit", cause, "results are sound, but schedulers will see jobs fail", evidence)


def _swapped_library(case: Case, ends: list[Ended]) -> Finding | None:
    for event in ends:
        if case.built_against and not is_same_library(event.detail, case.built_against):
            cause = f"torch was built against {case.built_against}, but rank {event.rank} loaded {event.detail}."
            fix = "take the other MPI out of LD_LIBRARY_PATH and LD_PRELOAD (unload its module), or rebuild against it"
            return error("mpi-library-swapped", cause, fix)
    return None
