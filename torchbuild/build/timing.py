"""Where a compile's time went, and how much is left."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from torchbuild.build.ninja import Step

# The estimates count for as much as this many seconds of steps that were timed.
_TRUST_SECONDS = 60
# Running steps are half done on average. If they seem further on, they are slower than their estimates.
_MOST_UNDER_WAY = 0.5


@dataclass
class Forecast:
    """The time left, from each step's estimated cost and the pace of those that have ended, in any run of ninja."""

    spent: float = _TRUST_SECONDS
    earned: float = _TRUST_SECONDS
    """The seconds that the steps of earlier runs took, and their estimates."""

    def learn(self, costs: Mapping[str, float], done: Iterable[Step]) -> None:
        """From a run that is over."""
        self.spent, self.earned = self._with(costs, _seconds_of(costs, done))

    def seconds_left(self, costs: Mapping[str, float], done: Iterable[Step], elapsed: float, jobs: int) -> float:
        """Of the run that has these `costs`, and began `elapsed` seconds ago."""
        took = _seconds_of(costs, done)
        waiting = sorted((cost for output, cost in costs.items() if output not in took), reverse=True)
        spent, earned = self._with(costs, took)
        # The steps that end first are the lucky ones, so those that are running must count too. The longest go first.
        running_cost, pace = sum(waiting[:jobs]), spent / earned
        running_seconds = min(max(0, elapsed * jobs - sum(took.values())), running_cost * pace)
        under_way = min(running_seconds / pace, running_cost * _MOST_UNDER_WAY)
        pace = (spent + running_seconds) / (earned + under_way)
        return pace * (sum(waiting) - under_way) / max(1, min(jobs, len(waiting)))

    def _with(self, costs: Mapping[str, float], took: Mapping[str, float]) -> tuple[float, float]:
        return self.spent + sum(took.values()), self.earned + sum(costs[output] for output in took)


def _seconds_of(costs: Mapping[str, float], done: Iterable[Step]) -> dict[str, float]:
    return {step.output: step.seconds for step in done if step.output in costs}


def slowest(done: list[Step], count: int = 10) -> dict[str, float]:
    """Seconds by file. A step with many outputs, such as a code generator, counts once."""
    once = {(step.started, step.ended, step.command_hash): step for step in reversed(done)}.values()
    ranked = sorted(once, key=lambda step: -step.seconds)[:count]
    return {_source_name(step.output): round(step.seconds, 1) for step in ranked}


def _source_name(output: str) -> str:
    return output.rpartition(".dir/")[2].replace("__/", "").removesuffix(".o")
