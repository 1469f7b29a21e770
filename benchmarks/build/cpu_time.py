"""The CPU time of a batched build's compiles, beside the same files compiled by hand: singly, and optimised.

WORKDIR must have passed the gate. What --times does not give is estimated from seeded samples, in which a file is
drawn in proportion to a guess at its cost (the Hansen-Hurwitz estimator). Errors are one standard error.
"""

import argparse
import json
import math
import os
import random
import re
import shlex
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import timed_log
from sampling import standard_error

from torchbuild import recipes
from torchbuild.build.schedule import HEADERS, weight
from torchbuild.build.unity.tree import UnityBuild, written

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workdir", type=Path)
parser.add_argument("--times", type=Path, help="what `timed` wrote during the whole build")
parser.add_argument("--plain-times", type=Path, help="what it wrote when that was built again with --no-shortcuts")
parser.add_argument("--files", type=int, default=30, help="draws among the files that are in batches")
parser.add_argument("--others", type=int, default=8, help="draws among the other files")
parser.add_argument("--batches", type=int, help="draws among the batches; as many as --others by default")
parser.add_argument("--jobs", type=int, default=1, help="compiles at a time")
arguments = parser.parse_args()
tree = arguments.workdir.resolve() / "source"
build = tree / "build"
is_unoptimised = " -O0 " in (build / "build.ninja").read_text()

if not (build / "torchbuild/batches.cmake").read_text():
    planned = json.loads((build / "torchbuild-plan.json").read_text())
    label = {name: value for name, value in planned.items() if name.startswith("PYTORCH_BUILD_")}
    stored = recipes.stored_batches(label["PYTORCH_BUILD_VERSION"].partition("+")[0])
    UnityBuild(tree, stored, may_derive=is_unoptimised).write()
    ninja = [tree.parent / "env/bin/ninja", "-C", build, "cmake_object_order_depends_target_torch_python"]
    subprocess.run(ninja, check=True, stdout=subprocess.DEVNULL, env=os.environ | label)
commands = {Path(each["file"]): each["command"] for each in json.loads((build / "compile_commands.json").read_text())}
batches = {build / "torchbuild" / name: members for name, members in written(tree).items()}
members = {tree / member: commands[batch] for batch, paths in batches.items() for member in paths}
others = [path for path in commands if path not in batches]


def compile_seconds(path, *, by_hand):
    command = re.split(" -[oc] ", (commands | members)[path])[0]
    if by_hand and is_unoptimised:
        command = re.sub(r" (-Xcicc=-O1|(-Xptxas=)?-O0)\b", "", command)
        command += " -O3" if path.suffix == ".cu" or "-DCPU_CAPABILITY_DEFAULT" in command else ""
    words = shlex.split(command)
    child = subprocess.Popen([*words, "-c", path, "-o", os.devnull], cwd=build, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{seconds:7.1f} s {usage.ru_maxrss / 2**20:4.1f} GB {path.name}{' FAILED' if status else ''}", flush=True)
    if status:
        # A build mends the group. At worst its files are then compiled alone.
        assert path in batches, f"{path} does not compile"
        seconds += sum(compile_seconds(tree / member, by_hand=False) for member in batches[path])
    return seconds


def sampled(paths, draws, *, by_hand):
    paths = sorted(paths)
    guesses = {path: HEADERS + weight(path) for path in paths}
    drawn = random.Random(9).choices(paths, guesses.values(), k=draws)
    distinct = list(dict.fromkeys(drawn))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        seconds = dict(zip(distinct, pool.map(partial(compile_seconds, by_hand=by_hand), distinct), strict=True))
    totals = [seconds[path] / guesses[path] * sum(guesses.values()) for path in drawn]
    return statistics.mean(totals), standard_error(totals)


def as_built(paths, draws=None, again=None):
    if not arguments.times:
        return sampled(paths, draws or arguments.others, by_hand=False)
    last = timed_log.cpu_seconds(arguments.times, build) | (timed_log.cpu_seconds(again, build) if again else {})
    return sum(last[path.resolve()] for path in paths), 0


batched, unbatched = as_built(batches, arguments.batches), as_built(others)
singly = sampled(members, arguments.files, by_hand=True)
if is_unoptimised:
    others_by_hand = sampled(others, arguments.others, by_hand=True)
else:
    others_by_hand = as_built(others, again=arguments.plain_times)
for label, (seconds, error) in {
    f"torchbuild: {len(batches)} batches": batched,
    f"torchbuild: {len(others)} other files": unbatched,
    f"by hand: the batches' {len(members)} files": singly,
    "by hand: the other files": others_by_hand,
}.items():
    print(f"{label:36} {seconds / 60:6.1f} +- {error / 60:4.1f} CPU-minutes")

ours, theirs = batched[0] + unbatched[0], singly[0] + others_by_hand[0]
ratio = ours / theirs
# In an optimised build the other files are one term, on both sides of the ratio.
shared = (unbatched[1], ratio * others_by_hand[1]) if is_unoptimised else ((1 - ratio) * unbatched[1],)
print(f"ratio {ratio:.2f} +- {math.hypot(batched[1], ratio * singly[1], *shared) / theirs:.2f}")
