"""Whether one build of PyTorch runs as fast as another: `import torch`, dispatch, a backward pass and a training step.

The two take turns in new processes, on one thread, so that drift affects them alike. Errors are one standard error.
"""

import argparse
import json
import statistics
import subprocess

MEASURE = """
import json, time, timeit
start = time.perf_counter()
import torch
seconds = {"import torch": time.perf_counter() - start}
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

cases = {"add of one element": (lambda: one + one, 10000), "backward": (backward, 100), "training step": (step, 10)}
for name, (run, count) in cases.items():
    seconds[name] = min(timeit.repeat(run, number=count, repeat=7)) / count
print(json.dumps(seconds))
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("python", help="of the build in question")
parser.add_argument("plain_python", help="of the same build with --no-shortcuts")
parser.add_argument("--rounds", type=int, default=30)
arguments = parser.parse_args()


def measure_both(number):
    pythons = [arguments.python, arguments.plain_python]
    in_turn = pythons[::-1] if number % 2 else pythons
    seconds = {python: json.loads(subprocess.check_output([python, "-I", "-c", MEASURE])) for python in in_turn}
    return [seconds[python] for python in pythons]


# The first round fills the file cache.
_, *rounds = map(measure_both, range(arguments.rounds + 1))
for name in rounds[0][0]:
    ratios = [ours[name] / plain[name] for ours, plain in rounds]
    usual = statistics.median(plain[name] for _, plain in rounds)
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    print(f"{name:20} {usual * 1e6:10.1f} us plain, ratio {statistics.geometric_mean(ratios):.3f} +- {error:.3f}")
