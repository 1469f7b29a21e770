"""Run a rank's program in a child, so that something is left to say which rank crashed, and how."""

from __future__ import annotations

import ctypes
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from . import events

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_ORPHAN_SECONDS = 2
_GRACE_SECONDS = 5
_KEPT_BYTES = 16384


@dataclass
class Order:
    module: str
    """With a dot in front, one of this package. Its `main` is called with `arguments`."""
    arguments: dict[str, Any]
    variables: dict[str, list[str]]
    """For "rank" and "local_rank", the launcher's variables that may hold it."""
    seconds: float | None
    """The time limit. None for the user's script, whose program supervises it and prints nothing."""


def main(order: Order) -> None:
    found = {role: next(filter(os.environ.__contains__, names), "") for role, names in order.variables.items()}
    os.environ[events.RANK] = os.environ.get(found["rank"], "0")
    os.environ[events.LOCAL_RANK] = os.environ.get(found["local_rank"], "0")

    def call_program() -> None:
        importlib.import_module(order.module, __package__).main(**order.arguments)

    if order.seconds is None:
        return call_program()
    # A rank that its launcher has lost still ends, and takes its child along.
    signal.alarm(min(int(order.seconds) + _GRACE_SECONDS, 2**31 - 1))
    # Open MPI's standard output is a terminal, which cuts lines often enough to lose both copies of an event.
    # Elsewhere it must stay: srun may then drop all that a rank wrote before it failed.
    if os.isatty(1):
        os.dup2(2, 1)
    events.emit(events.Hello(found))

    def announce_and_call() -> None:
        events.emit(events.Started(call="its imports"))
        call_program()

    child = Child(announce_and_call)
    code = child.wait()
    last_lines = child.errors.finish(1)[-12:]  # a helper of MPI's may outlive the child, and hold the pipe
    if code:
        events.emit(events.Died(code, [line.strip()[:200] for line in last_lines]))
    exit_as(code)


class Relay:
    """Passes what comes through a pipe to standard error, at once and unchanged, and keeps its end."""

    def __init__(self, pipe: int, kept_bytes: int = _KEPT_BYTES) -> None:
        self._tail = b""
        self._thread = threading.Thread(target=self._pass_on, args=(pipe, kept_bytes), daemon=True)
        self._thread.start()

    def _pass_on(self, pipe: int, kept_bytes: int) -> None:
        while chunk := os.read(pipe, 65536):
            self._tail = (self._tail + chunk)[-kept_bytes:]
            with suppress(OSError):  # its reader has gone
                while chunk:
                    chunk = chunk[os.write(2, chunk) :]
        os.close(pipe)

    @property
    def lines(self) -> list[str]:
        return [line.rstrip() for line in self._tail.decode(errors="replace").splitlines()]

    def finish(self, seconds: float | None = None) -> list[str]:
        self._thread.join(seconds)
        return self.lines


class Child:
    """A forked process that dies with this one. Its standard error is relayed."""

    def __init__(self, work: Callable[[], None]) -> None:
        errors, childs_end = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(childs_end, 2)
            os.close(childs_end)
            os.close(errors)
            work()
            sys.exit()
        os.close(childs_end)
        self.errors = Relay(errors)

    def wait(self) -> int:
        """Its exit status, or minus its signal. Orphans that end meanwhile are collected."""
        while (ended := os.wait())[0] != self.pid:
            pass
        return os.waitstatus_to_exitcode(ended[1])


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_orphans() -> None:
    """Give the adopted processes a moment to end by themselves, and then kill them."""
    deadline = time.monotonic() + _ORPHAN_SECONDS
    with suppress(OSError):  # none is left
        while time.monotonic() < deadline + _ORPHAN_SECONDS:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if time.monotonic() > deadline:
                for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
            time.sleep(0.01)


def shell_status(code: int) -> int:
    """As a shell reports it: 128 and the signal's number for a process that was killed."""
    return code if code >= 0 else 128 - code


def exit_as(code: int) -> NoReturn:
    os._exit(shell_status(code))
