"""All that the logs show of each signature, and the finding that it makes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torchbuild.diagnose import message
from torchbuild.diagnose.advice import (
    Advice,
    Confidence,
    limit_broken,
    setting_that_names_nothing,
    without_what_was_done,
)
from torchbuild.diagnose.facts import Facts, joined, rank_and_host
from torchbuild.diagnose.kinds import ADVISERS
from torchbuild.diagnose.last_words import last_words
from torchbuild.diagnose.patterns import GENERAL
from torchbuild.diagnose.scan import Scan, Sighting, texts
from torchbuild.model import Finding
from torchbuild.model.finding import Severity
from torchbuild.model.secrets import without_secrets
from torchbuild.recipes.failures import Signature

_CONTEXT_LINES = 4
_CONTEXT_WIDTH = 200
_WORDING = {"certain": "{}", "likely": "Likely: {}", "unsure": "{} Why is not certain: the fix gives the usual cures."}


@dataclass(frozen=True, eq=False)
class Clue:
    signature: Signature
    best: Sighting
    count: int
    position: tuple[int, int]
    """The log, and the place in it, where it first shows."""
    facts: Facts

    def precedes(self, other: "Clue") -> bool:
        """Whether it comes first, which is known only within one log."""
        return self.position[0] == other.position[0] and self.position < other.position

    @cached_property
    def advice(self) -> Advice | None:
        """The cause and the fix, or None for an error of which nothing is known."""
        signature = self.signature
        advice = ADVISERS[signature.kind](self.best, self.facts) if signature.kind else None
        if not advice and signature.cause and signature.role != "error":
            sure: Confidence = "unsure" if signature.vague else "likely" if signature.likely else "certain"
            advice = Advice(signature.cause, signature.fix, sure)
        if signature.role in ("answer", "hint"):
            return advice
        is_build = signature.kind == "source" or signature.phase in ("configure", "compile")
        limit = limit_broken(self.facts) if is_build and signature.role != "survivable" else None
        if advice and advice.confidence == "certain":
            return replace(advice, cause=f"{advice.cause} Note that {limit[0]}") if limit else advice
        if likelier := limit or setting_that_names_nothing(joined(texts(self.best.message)), self.facts):
            return (advice or Advice("", "", "likely")).after(*likelier)
        return advice

    def finding(self, severity: Severity, advice: Advice | None = None, *, in_context: bool = False) -> Finding:
        advice = advice or self.advice
        assert advice
        if severity != "note":
            advice = without_what_was_done(advice, self.facts)
        line, lines = self.best.line, self.best.message
        if (self.signature.role == "error" or self.signature.vague) and severity != "note":
            line = lines[message.best_line_index(texts(lines))]
        evidence = line.text.strip()
        rank, host = rank_and_host(self.best.line.text, self.best.file)
        return Finding(
            self.signature.id,
            severity,
            without_secrets(_WORDING[advice.confidence].format(advice.cause)),
            without_secrets(advice.fix),
            without_secrets(evidence),
            self.best.file,
            line.number,
            None if self.signature.role == "answer" else self.count,
            rank,
            host,
            self._context(_CONTEXT_LINES if in_context else 0) if in_context or len(lines) > 1 else None,
            advice.confidence,
        )

    def _context(self, margin: int) -> str:
        """The message, marked, between its neighbours."""
        around, lines = self.best.neighbourhood, self.best.message
        start = len(self.best.before) - lines.index(self.best.line)
        shown = around[max(0, start - margin) : start + len(lines) + margin]
        marked = (f"{'>' if line in lines else ' '} {line.text}" for line in shown)
        return "\n".join(without_secrets(line)[:_CONTEXT_WIDTH] for line in marked)


def gather(scans: Sequence[Scan], facts: Facts) -> Iterator[Clue]:
    anywhere = {sighting.pattern.signature.id for scan in scans for sighting in scan.sightings}
    by_signature: dict[Signature, list[tuple[int, Sighting]]] = defaultdict(list)
    for number, scan in enumerate(scans):
        here = {sighting.pattern.signature.id for sighting in scan.sightings}
        for sighting in (*scan.sightings, *last_words(scan)):
            signature = sighting.pattern.signature
            if here.isdisjoint(signature.unless) and (not signature.needs or anywhere.intersection(signature.needs)):
                by_signature[signature].append((number, sighting))
    for signature, seen in by_signature.items():
        shapes = [shape for _, sighting in seen for shape in sighting.shapes]
        if signature.repeated and len(set(shapes)) == len(shapes):
            continue
        is_general = signature.role in GENERAL
        _, best = min(seen, key=lambda each: (0 if is_general else each[1].pattern.order, each[0], each[1].order))
        count = sum(sighting.count for _, sighting in seen if sighting.pattern is best.pattern)
        yield Clue(signature, best, count, min((number, sighting.order) for number, sighting in seen), facts)
