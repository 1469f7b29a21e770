"""Why a job did not finish: who hung where, or who failed first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from torchbuild import process
from torchbuild.launch import allocation
from torchbuild.launch.job import Job, Setup
from torchbuild.launch.launcher import Layout
from torchbuild.model import Finding, error
from torchbuild.ranks.programs.events import Died, Ended, FolderUnusable, Hello, RankEvent, Started

_LOOKS_LIKE_A_CAUSE = re.compile(r"(?i)error|fail|abort|fault|fatal|cannot|unable|not found|no such|unrecognized")
_ECHO_OF_A_PEER = re.compile(
    r"(?i)(closed|reset) by (remote )?peer|broken pipe|connection (was (likely )?)?closed|remote process exited"
    r"|failed to recv, got 0 bytes|socket closed"
)
_WAITS_IN_QUEUE = re.compile(r"queued and waiting for resources|step creation (temporarily|still) disabled")
# From NCCL, from Apptainer on every start, and Open MPI's backtrace with its frame.
_CHATTER = re.compile(r"NCCL INFO|^INFO:  |Could not find any nv |\] (\[ ?\d+\] /|\*\*\* End of error message)")
_ENDED_FROM_OUTSIDE = (-15, -2, -1)
_MOST_NAMED = 8


def first_failure(job: Job) -> Ended | Died | None:
    """The failed check or the death that began it. Its peers' broken pipes often reach us before it does."""
    explained = {end.rank for end in job.events_of(Ended) if end.status == "fail"}
    failures: list[Ended | Died] = []
    for event in job.in_order(Ended, Died):
        if isinstance(event, Ended) and event.status == "fail":
            failures.append(event)
        if isinstance(event, Died) and event.rank not in explained and event.code not in _ENDED_FROM_OUTSIDE:
            failures.append(event)
    return min(failures, key=lambda event: is_echo(_words_of(event)), default=None)


def _words_of(event: Ended | Died) -> str:
    return event.detail if isinstance(event, Ended) else " ".join(event.last_lines[-12:])


def is_echo(text: str) -> bool:
    """Whether a library says only that a peer has gone."""
    return bool(_ECHO_OF_A_PEER.search(text))


def gives_no_cause(findings: Iterable[Finding]) -> bool:
    """Whether they say only how the job ended, so that its output is worth diagnosing."""
    errors = {finding.id for finding in findings if finding.severity == "error"}
    return bool(errors) and errors <= {"launch-failed", "rank-died", "check-failed", "hang", "unclean-exit"}


def unfinished(label: str, setup: Setup, job: Job) -> Finding:
    """For a job that hung or died without any rank reporting a failed check."""
    evidence = best_error_line(job.other_lines)
    fix = f"see all of its output with --debug; it was started by: {job.command}"
    if job.ending.timed_out:
        return _hang(label, setup, job)
    if isinstance(death := first_failure(job), Died):
        outcome = process.Result(death.code).outcome
        cause = f"{label}: rank {death.rank} on {death.host} {outcome} {_positions(job)[death.rank]}."
        return error("rank-died", cause, fix, best_error_line(death.last_lines) or evidence)
    if job.events:
        cause = f"{label}: the job {job.ending.outcome}: {rank_positions(setup, job)}."
        return error("rank-died", cause, fix, evidence)
    if setup.layout.nodes > 1:
        fix = f"run it inside an allocation of {setup.layout.nodes} nodes, or name hosts in --launcher-args; {fix}"
    return error("launch-failed", f"{label}: the launcher {job.ending.outcome}, and no rank started.", fix, evidence)


def _hang(label: str, setup: Setup, job: Job) -> Finding:
    queued = next(filter(_WAITS_IN_QUEUE.search, job.other_lines), None)
    if queued and not job.events:
        cause = f"{label}: the scheduler gave no nodes within {setup.timeout:g} s."
        return error("no-allocation", cause, "run it inside an allocation that is idle, or add --submit", queued)
    if len(hellos := job.events_of(Hello)) > 1 and not any(hello.variables["rank"] for hello in hellos):
        return unknown_launcher(f"{label} hung")
    cause = f"{label} hung for {setup.timeout:g} s and was ended: {rank_positions(setup, job)}."
    fix = (
        "if the machine is only slow, raise --timeout; else look at the rank that is behind the others, "
        f"and at its node with torchbuild doctor. It was started by: {job.command}"
    )
    return error("hang", cause, fix, next(filter(_LOOKS_LIKE_A_CAUSE.search, job.other_lines), ""))


def rank_positions(setup: Setup, job: Job) -> str:
    """Where each rank was last. The rarest place comes first, since that is where the culprit is."""
    hellos = job.events_of(Hello)
    positions, by_place = _positions(job), defaultdict(list)
    for hello in hellos:
        by_place[positions[hello.rank]].append(f"rank {hello.rank} on {hello.host}")
    parts = []
    if absent := sorted(set(range(setup.layout.ranks)) - {hello.rank for hello in hellos}):
        parts.append(f"{some([f'rank {rank}' for rank in absent])} never started")
    for place, ranks in sorted(by_place.items(), key=lambda item: len(item[1])):
        parts.append(f"{some(ranks)} {'was' if len(ranks) == 1 else 'were'} {place}")
    return "; ".join(parts)


def _positions(job: Job) -> dict[int, str]:
    positions: dict[int, str] = defaultdict(lambda: "at the start of its program")
    for event in job.in_order(Started, Ended):
        assert isinstance(event, Started | Ended)
        positions[event.rank] = f"{'in' if isinstance(event, Started) else 'past'} {event.call or event.check}"
    return positions


def too_few_nodes(setup: Setup, job: Job) -> Finding | None:
    nodes = setup.layout.nodes
    if len(job.events_of(Hello)) < setup.layout.ranks or len(job.hosts) >= nodes:
        return None
    return on_too_few_nodes(setup.layout, some(job.hosts))


def on_too_few_nodes(layout: Layout, hosts: str) -> Finding:
    cause = f"{layout.nodes} nodes were asked for, and the ranks ran on {hosts}."
    return error("too-few-nodes", cause, "run it inside an allocation of that many nodes, or add --submit")


def unshared_folder(job: Job) -> Finding | None:
    strangers = job.events_of(FolderUnusable)
    return allocation.folder_not_shared(hosts_of(strangers), strangers[0].folder) if strangers else None


def no_launcher() -> Finding:
    fix = "load the MPI's module, run it inside an allocation, or name one: --launcher PATH"
    return error("no-launcher", "No launcher was found to start the ranks.", fix)


def unknown_launcher(consequence: str) -> Finding:
    cause = f"{consequence}: the launcher sets no known variable that tells each process its rank."
    return error("unknown-launcher", cause, "name the MPI's own mpiexec, or the scheduler's launcher, with --launcher")


def hosts_of(events: Iterable[RankEvent]) -> str:
    return some(list(dict.fromkeys(event.host for event in events)))


def some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def best_error_line(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip("-= ") and not _CHATTER.search(line)]
    if "Traceback (most recent call last):" in lines:
        return next((line for line in lines if re.match(r"[\w.]+(Error|Exception)\b", line)), lines[-1])
    return next(filter(_LOOKS_LIKE_A_CAUSE.search, lines), lines[0] if lines else "")
