"""A smoke test's Report, for people."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from torchbuild.cli.output import Command, Output, printable
from torchbuild.launch.post_mortem import some
from torchbuild.model import Report, Result
from torchbuild.model.report import Timing

_ORDER = ("fail", "pass", "unsupported", "skipped")


def show(report: Report, output: Output) -> None:
    show_heading(f"torch {report.torch_version}", report.hosts, output)
    rows = []
    for (backend, device, ranks), results in groupby(report.results, lambda r: (r.backend, r.device, r.world_size)):
        label = [backend, device, _counted(ranks, "rank")]
        for status, text in _by_status(list(results), lists_passes=output.verbose):
            rows.append([*label, status, text])
            label = ["", "", ""]
    output.table(rows, indent="  ")
    backends_of = defaultdict(list)
    for backend in report.launched:
        backends_of[report.commands[backend]].append(f"{backend}'s")
    for command, backends in backends_of.items():
        output.table([(f"{' and '.join(backends)} ranks were started by:", Command(command))], indent="  ")
    show_transports(report.transports, output)
    if report.nccl_transports:
        output.say(f"  NCCL chose: {', '.join(report.nccl_transports)}")
    if report.bench:
        output.say("\nall_reduce: latency, and bus bandwidth", "bold")
        output.table(_side_by_side(report.bench), indent="  ")


def show_heading(subject: str, hosts: Sequence[str], output: Output) -> None:
    output.say(f"{subject} on {some(hosts)}" if hosts else subject, "bold")


def show_transports(transports: Mapping[str, str], output: Output) -> None:
    for backend, transport in transports.items():
        output.say(f"  Between nodes, {backend} used {transport}")


def conclude(report: Report, output: Output) -> None:
    if report.passed and report.results[0].world_size > 1:
        output.say(
            "\nNothing failed. If a job of this size still hangs here, the cause is likely in its script, "
            "such as a collective that only some ranks call. Give its log to: torchbuild diagnose LOG"
        )
    if advice := report.recommendation:
        output.say(f"\nUse {advice.backend}: {advice.reason}.", "bold green")
        output.command(advice.command)
        output.say("where train.py begins:")
        output.out.print(printable(textwrap.indent(advice.python, "  ")))  # code must not be wrapped
        output.say("`torchbuild run train.py` makes that launch for you, and sets torchrun's variables.")


def _by_status(results: Sequence[Result], *, lists_passes: bool) -> list[tuple[str, str]]:
    rows = []
    for status in _ORDER:
        alike = [result for result in results if result.status == status]
        if status == "skipped":
            for reason, group in groupby(alike, lambda result: result.detail):
                rows.append((status, f"{_counted(len(list(group)), 'check')} ({reason})"))
        elif alike and status == "pass" and not lists_passes:
            rows.append((status, _counted(len(alike), "check")))
        elif alike:
            # One reason for all is worth showing. Otherwise they are torch's own errors, which --json has.
            reasons = {result.detail for result in alike}
            reason = f" ({alike[0].detail})" if status == "unsupported" and len(reasons) == 1 else ""
            rows.append((status, ", ".join(result.check for result in alike) + reason))
    return rows


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _side_by_side(timings: Sequence[Timing]) -> list[list[str]]:
    cells = {
        (f"{t.backend} {t.device}", t.bytes): f"{t.seconds * 1e6:9.1f} us {t.bus_bytes_per_second / 1e9:8.3f} GB/s"
        for t in timings
    }
    columns = list(dict.fromkeys(column for column, _ in cells))
    sizes = sorted({size for _, size in cells})
    return [
        ["size", *(column.center(26) for column in columns)],
        *([_size(size), *(cells.get((column, size), "") for column in columns)] for size in sizes),
    ]


def _size(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"
