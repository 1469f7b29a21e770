"""The one runner: start a program of torchbuild.ranks on every rank, here or in an image, and collect its events."""

import json
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import platformdirs

from torchbuild import process, ranks
from torchbuild.launch.image import Image
from torchbuild.launch.launcher import Launcher, Layout
from torchbuild.model import Failure, error
from torchbuild.ranks import start
from torchbuild.ranks.programs import events as rank_events
from torchbuild.ranks.programs.events import Died, E, Hello
from torchbuild.ranks.programs.supervisor import Order

Event = dict[str, Any]
"""An event as it was sent. `Job.events_of` gives it its type."""

LINGER_SECONDS = 3
"""After one rank has failed, the others get this long to say their part."""
NEEDED_EVERYWHERE = re.compile(
    r"PATH|LD_LIBRARY_PATH|LD_PRELOAD|PYTHON(PATH|HOME|NOUSERSITE)|USE_LIBUV|ROCM_PATH"
    r"|(GLOO|NCCL|RCCL|HSA|UCX|UCC|FI|OFI_NCCL|TORCH|PMIX_MCA|TORCHBUILD_MPI)_\w+|(APPTAINER|SINGULARITY)(ENV)?_\w+"
)
"""What a rank on another node needs of this shell. Open MPI passes on its own variables, and no others."""
_ROLES = ("rank", "local_rank")


@dataclass
class Job:
    command: str = ""
    events: list[Event] = field(default_factory=list)
    other_lines: list[str] = field(default_factory=list)
    ending: process.Result = field(default_factory=lambda: process.Result(0))
    failed_at: float | None = None
    _ids: set[str] = field(default_factory=set, init=False, repr=False)

    def parse_line(self, line: str) -> None:
        _, mark, text = line.partition(rank_events.MARK)
        event = rank_events.parse(text) if mark else None
        if not event:
            if line.strip() and not rank_events.is_part_of_event(line):
                self.other_lines.append(line.strip())
            return
        if id := event.pop("id", None):
            if id in self._ids:
                return
            self._ids.add(id)
        self.events.append(event)
        if event.get("status") == "fail" or event["event"] == Died.kind:
            self.note_failure()

    def note_failure(self) -> None:
        self.failed_at = self.failed_at or time.monotonic()

    def is_lost(self) -> bool:
        return self.failed_at is not None and time.monotonic() > self.failed_at + LINGER_SECONDS

    def in_order(self, *kinds: type[E]) -> list[E]:
        """The events of these kinds, as they arrived."""
        by_name = {kind.kind: kind for kind in kinds}
        return [rank_events.decode(by_name[sent["event"]], sent) for sent in self.events if sent["event"] in by_name]

    def events_of(self, kind: type[E]) -> list[E]:
        """The events of this kind, by rank."""
        return sorted(self.in_order(kind), key=lambda event: event.rank)

    @property
    def hosts(self) -> list[str]:
        """That of rank 0 first."""
        return list(dict.fromkeys(hello.host for hello in self.events_of(Hello)))

    # The names of an earlier release.
    hear = parse_line

    def said(self, kind: str) -> list[Event]:
        return sorted((event for event in self.events if event["event"] == kind), key=lambda event: event["rank"])


@dataclass(frozen=True)
class Setup:
    """How ranks are started. With no launcher, they are plain processes on this node."""

    python: str
    layout: Layout
    launcher: Launcher | None
    env: Mapping[str, str]
    timeout: float
    log: Callable[[str], None] = lambda line: None
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set on top of `env`, and so part of the line that the user copies."""
    image: Image | None = None
    tool_mounts: tuple[str, ...] = ()
    """What our own programs need in the image. They are no part of the line that the user copies."""

    @property
    def line(self) -> str:
        """The command for a shell, as far as the Python."""
        if not self.launcher:
            return f"{self.layout.ranks} processes of {self.python}"
        return self.assignments + shlex.join([*self.prefix(), self.python])

    @property
    def assignments(self) -> str:
        return "".join(f"{name}={shlex.quote(value)} " for name, value in self.variables.items())

    def prefix(self, *, with_tools: bool = False, forwarded: Iterable[str] = ()) -> list[str]:
        """What goes in front of the Python. `forwarded` are further variables for the other nodes."""
        names = sorted({*filter(NEEDED_EVERYWHERE.fullmatch, self.env), *self.variables, *forwarded})
        words = self.launcher.command(self.layout, names) if self.launcher else []
        if not self.image:
            return words
        image = replace(self.image, mounts=self.image.mounts + self.tool_mounts) if with_tools else self.image
        return image.under(words)

    def argv(
        self, module: str, arguments: dict[str, Any], seconds: float | None, forwarded: Iterable[str] = ()
    ) -> list[str]:
        """The command that calls `main(**arguments)` of a module on every rank."""
        variables = {
            role: self.launcher.variables_for(role) if self.launcher else [rank_events.RANK] for role in _ROLES
        }
        order = Order(module.removeprefix(f"{ranks.__name__}.programs"), arguments, variables, seconds)
        prefix = self.prefix(with_tools=True, forwarded=forwarded)
        return [*prefix, self.python, start.__file__, json.dumps(asdict(order))]

    def environments(self) -> list[dict[str, str]]:
        """One for each process to start: the launcher, or else every rank."""
        env = {**self.env, **self.variables}
        return [env] if self.launcher else [env | {rank_events.RANK: str(rank)} for rank in range(self.layout.ranks)]

    def run(self, module: str, **arguments: Any) -> Job:
        """Call `main(**arguments)` of a module of torchbuild.ranks.programs on every rank.

        One that imports torch cannot be imported here, so its name may be relative, as in ".smoke".
        """
        job, argv, envs = Job(self.line), self.argv(module, arguments, self.timeout), self.environments()
        self.log(f"$ {job.command}  # {module}")
        with ThreadPoolExecutor(len(envs)) as pool:
            try:
                endings = list(pool.map(lambda env: self._stream(job, argv, env), envs))
            except BaseException:
                job.failed_at = -LINGER_SECONDS  # only this thread sees Ctrl-C
                raise
        # Ranks that we ended have only our signal to show.
        job.ending = min(endings, key=lambda ending: (ending.ok, not ending.timed_out, ending.status in (-15, -9)))
        return job

    def _stream(self, job: Job, argv: list[str], env: Mapping[str, str]) -> process.Result:
        last_line = ""

        def on_line(line: str) -> None:
            nonlocal last_line
            if line.strip() and not (line == last_line and rank_events.MARK in line):
                self.log(line)
                last_line = line
            job.parse_line(line)

        result = process.stream(argv, on_line, timeout=self.timeout, env=env, stop=job.is_lost)
        if not result.ok and not result.timed_out:
            job.note_failure()
        return result

    @contextmanager
    def rendezvous_folder(self) -> Iterator[str]:
        """Make the folder where ranks leave their addresses. Other nodes do not see this one's /tmp."""
        is_shared = self.launcher or self.image
        try:
            shared = platformdirs.user_cache_path("torchbuild", ensure_exists=True) if is_shared else None
            made = tempfile.TemporaryDirectory(prefix="ranks-", dir=shared, ignore_cleanup_errors=True)
        except OSError as problem:
            cause = f"The ranks need a folder to meet in, and {problem.filename} cannot be made: {problem.strerror}."
            fix = "export XDG_CACHE_HOME=DIR, a folder that every node can write"
            raise Failure(error("not-writable", cause, fix)) from None
        with made as folder:
            yield folder

    # The name of an earlier release.
    meeting_folder = rendezvous_folder
