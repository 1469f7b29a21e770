"""Whether one build of PyTorch runs as fast as another: `import torch`, dispatch, a backward pass and a training step.

A shared machine's pace changes within seconds, so the two run on one core: they import at once, timed by CPU time, and
then take turns of about 10 ms. Every round has new processes, since the layout of memory counts too. Errors are one
standard error. Give one Python twice to see the noise.
"""

import argparse
import os
import statistics
import subprocess
from contextlib import ExitStack
from functools import partial

MEASURE = """
import sys, time, timeit
start = time.process_time()
import torch
imported = time.process_time() - start
torch.set_num_threads(1)
torch.manual_seed(0)
one, leaf, batch = torch.ones(1), torch.ones(1, requires_grad=True), torch.randn(16, 4, 64)
model = torch.nn.TransformerEncoderLayer(64, 4, 256)
optimizer = torch.optim.Adam(model.parameters())

def backward():
    value = leaf
    for _ in range(20):
        value = value.view(1) * one
    value.backward()

def step():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()

cases = {"add of one element": (lambda: one + one, 10000), "backward": (backward, 50), "training step": (step, 2)}
print(imported, flush=True)
for name in sys.stdin:
    run, count = cases[name.strip()]
    print(timeit.timeit(run, number=count) / count, flush=True)
"""
CASES = ("add of one element", "backward", "training step")
TURNS = 21

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("python", help="of the build in question")
parser.add_argument("plain_python", help="of the same build with --no-shortcuts")
parser.add_argument("--rounds", type=int, default=30)
arguments = parser.parse_args()
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def timed(process, case):
    print(case, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def take_turns(pythons):
    """For each case, pairs of seconds, in the order of `pythons`."""
    with ExitStack() as stack:
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        processes = [stack.enter_context(start([python, "-I", "-c", MEASURE])) for python in pythons]
        imported = [float(process.stdout.readline()) for process in processes]
        turns = {case: [[timed(process, case) for process in processes] for _ in range(TURNS)] for case in CASES}
    return {"import torch": [imported], **turns}


def measure_both(number):
    order = -1 if number % 2 else 1
    turns = take_turns([arguments.python, arguments.plain_python][::order])
    return {case: [pair[::order] for pair in pairs] for case, pairs in turns.items()}


# The first round fills the file cache.
_, *rounds = map(measure_both, range(arguments.rounds + 1))
for case in rounds[0]:
    ratios = [statistics.median(ours / plain for ours, plain in each[case]) for each in rounds]
    usual = statistics.median(plain for each in rounds for _, plain in each[case])
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    print(f"{case:20} {usual * 1e6:10.1f} us plain, ratio {statistics.geometric_mean(ratios):.3f} +- {error:.3f}")
