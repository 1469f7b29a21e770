"""Draw compiles from a configured tree, and time them in pairs."""

import os
import random
import shlex
import statistics
import subprocess
from itertools import accumulate
from pathlib import Path

from torchbuild.build import compile_commands
from torchbuild.build.schedule import Schedule


class Tree:
    def __init__(self, workdir):
        self.build = workdir.resolve() / "source/build"
        self._commands = compile_commands.read(self.build)
        known = (step for step in Schedule(self.build).compiles if step.source in self._commands)
        self.steps = sorted((step for step in known if Path(step.source).exists()), key=lambda step: step.source)

    def command(self, step, output):
        return [shlex.split(self._commands[step.source])[0], *shlex.split(step.flags), "-o", output, "-c", step.source]

    def side_by_side(self, *argvs):
        """The CPU seconds of each. They run at once, so that a change in the machine's pace meets both."""
        running = [subprocess.Popen(argv, cwd=self.build, stderr=subprocess.DEVNULL) for argv in argvs]
        ended = [os.wait4(each.pid, 0) for each in running]
        assert not any(status for _, status, _ in ended), argvs
        return [usage.ru_utime + usage.ru_stime for _, _, usage in ended]


def draws(steps, count):
    """At even distances along the summed costs, so that each part of the tree gets its share."""
    ends, start = list(accumulate(step.seconds for step in steps)), random.Random(9).random()
    for number in range(count):
        point = (start + number) * ends[-1] / count
        yield next(step for step, end in zip(steps, ends, strict=True) if end >= point)


def standard_error(values):
    return statistics.stdev(values) / len(values) ** 0.5


def ratio_with_error(parts, wholes):
    """Of the sums of paired draws, with its standard error."""
    ratio = sum(parts) / sum(wholes)
    residuals = [part - ratio * whole for part, whole in zip(parts, wholes, strict=True)]
    return ratio, standard_error(residuals) / statistics.mean(wholes)
