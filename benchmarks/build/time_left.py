"""Replay a finished build as a cold one, and compare each forecast of the time left with the truth.

The steps go in the order in which they ran, and take what ninja logged, or the CPU time that --times gives.
"""

import argparse
import heapq
import re
from pathlib import Path

import timed_log

from torchbuild.build import ninja, timing
from torchbuild.build.schedule import Schedule

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workdir", type=Path)
parser.add_argument("--times", type=Path, help="what `timed` wrote, if other work shared the cores")
parser.add_argument("--jobs", type=int, default=2)
arguments = parser.parse_args()
build = arguments.workdir.resolve() / "source/build"

# The log has the time at which each step began, so this order holds across a build's runs.
logged = sorted(ninja.logged_steps(build), key=lambda step: int(step.written))
order = list(dict.fromkeys(step.output for step in logged))
is_optimised = " -O0 " not in (build / "build.ninja").read_text()
compiles = {each.output: each for each in Schedule(build, is_optimised=is_optimised).among(set(order))}
# The longest of each, since a repeated compile may have come from ccache.
took = {step.output: step.seconds for step in sorted(logged, key=lambda step: step.seconds)}
if arguments.times:
    by_source = timed_log.cpu_seconds(arguments.times, build)
    sources = {output: build / re.split(r"\s", each.text)[3] for output, each in compiles.items()}
    took |= {output: by_source[path.resolve()] for output, path in sources.items() if path.resolve() in by_source}
costs = {output: each.seconds for output, each in compiles.items()}

free_at, steps = [0.0] * arguments.jobs, []
for output in filter(costs.__contains__, order):
    start = heapq.heappop(free_at)
    heapq.heappush(free_at, start + took[output])
    steps.append(ninja.Step(output, start, start + took[output], ""))
steps.sort(key=lambda step: step.ended)
end = steps[-1].ended
print(f"{len(costs)} compiles")
print(f"estimated {sum(costs.values()) / 60:.0f} CPU-minutes, took {sum(step.seconds for step in steps) / 60:.0f}")
errors = {}
for count, step in enumerate(steps[:-1], 1):
    forecast = timing.Forecast().seconds_left(costs, steps[:count], step.ended, arguments.jobs)
    errors.setdefault(int(10 * step.ended / end), []).append((forecast, max(end - step.ended, 1)))
for tenth, pairs in errors.items():
    shares = [forecast / truth - 1 for forecast, truth in pairs]
    minutes = max(abs(forecast - truth) for forecast, truth in pairs) / 60
    print(f"from {tenth}0% of the way: {min(shares):+.0%} to {max(shares):+.0%}, at most {minutes:.1f} min off")
