"""A plan while it is being put together. Each concern adds its values, always with a reason."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from torchbuild.model import Finding, Plan, Request, Site, Source, most_important_first
from torchbuild.model.plan import Origin, Pending
from torchbuild.model.values import is_on
from torchbuild.recipes import limits
from torchbuild.recipes.profiles import Settings
from torchbuild.recipes.torch import Series


@dataclass
class Draft:
    """What a source build and the add-on have in common."""

    site: Site
    request: Request
    version: str
    needs: Source | Series
    """Gives the range of Python and the oldest compilers."""
    env: dict[str, str] = field(default_factory=dict)
    cmake: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    inherited: dict[str, str] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    runtime_env: dict[str, str] = field(default_factory=dict)
    runtime_reasons: dict[str, str] = field(default_factory=dict)
    run_path: list[str] = field(default_factory=list)
    gpu_transport: str = ""
    pending: list[Pending] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def export(self, reason: str, origin: Origin = "derived", /, **values: str) -> None:
        self.env |= values
        self._explain(values, reason, origin)

    def cache(self, reason: str, origin: Origin = "derived", /, **values: str) -> None:
        self.cmake |= values
        self._explain(values, reason, origin)

    def both(self, reason: str, origin: Origin = "derived", /, **values: str) -> None:
        self.export(reason, origin, **values)
        self.cache(reason, origin, **values)

    def switch(self, reason: str, origin: Origin = "derived", /, **switches: bool) -> None:
        self.export(reason, origin, **{name: "1" if on else "0" for name, on in switches.items()})
        self.cache(reason, origin, **{name: "ON" if on else "OFF" for name, on in switches.items()})

    def in_jobs(self, reason: str, /, **values: str) -> None:
        self.runtime_env |= values
        self.runtime_reasons |= dict.fromkeys(values, reason)

    def _explain(self, names: Iterable[str], reason: str, origin: Origin) -> None:
        for name in names:
            self.reasons[name], self.origins[name] = reason, origin

    def apply(self, settings: Iterable[Settings]) -> None:
        for entry in settings:
            self.switch(entry.reason, **dict.fromkeys(entry.on, True), **dict.fromkeys(entry.off, False))
            self.cache(entry.reason, **entry.cmake)

    def inherit(self, name: str) -> str:
        """The environment's value, on which the plan then depends."""
        if name in self.site.environment:
            self.inherited[name] = self.site.environment[name]
        return self.site.environment.get(name, "")

    def wish(self, name: str) -> str:
        """The value that the user set or, failing that, inherited."""
        return self.request.settings[name] if name in self.request.settings else self.inherit(name)

    def origin_of_wish(self, name: str) -> Origin:
        return "requested" if name in self.request.settings else "inherited" if self.inherit(name) else "derived"

    def refused(self, switch: str) -> bool:
        return bool(self.wish(switch)) and not is_on(self.wish(switch))

    def is_on(self, switch: str) -> bool:
        return is_on(self.cmake.get(switch, ""))

    def will_be_on(self, switch: str) -> bool:
        """Once the user has had the last word, for a switch that PyTorch has on by default."""
        return is_on(self.request.settings.get(switch) or self.cmake.get(switch) or self.inherit(switch) or "ON")

    def report(self, *findings: Finding) -> None:
        self.findings += findings

    def objection(self, **candidate: str) -> Finding | None:
        """Why a known limit rules out this compiler, toolkit or library. None binds the add-on."""
        return None

    def finish(self, **chosen: Any) -> Plan:
        return Plan(
            env=self.env,
            cmake=self.cmake,
            reasons=self.reasons,
            origins=self.origins,
            inherited=dict(sorted(self.inherited.items())),
            unset=tuple(sorted(set(self.unset) - set(self.env))),
            runtime_env=self.runtime_env,
            runtime_reasons=self.runtime_reasons,
            gpu_transport=self.gpu_transport,
            version=self.env.get("PYTORCH_BUILD_VERSION", self.version),
            python=self.site.python,
            pending=tuple(self.pending),
            findings=most_important_first(self.findings),
            **chosen,
        )


@dataclass(kw_only=True)
class SourceDraft(Draft):
    source: Source
    facts: limits.Facts
    """What has been chosen so far."""

    def learn(self, **facts: str) -> None:
        self.facts = replace(self.facts, **facts)

    def objection(self, **candidate: str) -> Finding | None:
        facts = replace(self.facts, **candidate)
        for limit in limits.matching(facts):
            if limit.severity == "error" and candidate.keys() & limit.when.known().keys():
                return limit.finding(facts)
        return None

    def add_flags(self, reason: str, origin: Origin, cflags: str, cxxflags: str) -> None:
        """After the user's own. Both are set, since setup.py takes CFLAGS for a missing CXXFLAGS."""
        before = {name: self.env.get(name, self.wish(name) or self.wish("CFLAGS")) for name in ("CFLAGS", "CXXFLAGS")}
        for name, flags in (("CFLAGS", cflags), ("CXXFLAGS", cxxflags)):
            if flags or (cflags and name not in self.env):
                why = f"{self.reasons[name]}; {reason}" if name in self.env else reason
                self.export(why, origin, **{name: f"{before[name]} {flags}".strip()})
