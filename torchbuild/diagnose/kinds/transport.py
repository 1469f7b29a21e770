"""An error of MPI or of a transport under it: the layer, the call, and what is usual for them."""

import re

from torchbuild.diagnose.advice import Advice, remedies
from torchbuild.diagnose.facts import Facts, joined
from torchbuild.diagnose.patterns import first_matching, search
from torchbuild.diagnose.scan import Sighting, texts
from torchbuild.recipes.failures import Layer, transports

_CALL = r"""\b((?:fi|ibv|rdma|mlx5dv|ucp|uct|psm[23]|cxil|gdr)_[a-z_\d]+)\b(?!\.c|:\d)
(?:call to|occurred in|error in) (\w+_\w+|[a-z]+(?=\(| failed))
\b([a-z]\w+)\([^()]*\) (?:failed|returned)"""
# NCCL's descriptions of its error codes list every possibility.
_BOILERPLATE = re.compile(r"(?<=Error: )(System call|Call to CUDA|Internal check|A call failed).*")
_PROVIDER = r"""libfabric:[\d:]*(\w+):
(?:provider is|provider:|nic=) ?([a-z]+)
FI_PROVIDER=(\w+)"""


def layer_of(sighting: Sighting) -> Layer | None:
    return first_matching(transports().layers, _message(sighting))


def _is_boxed(sighting: Sighting) -> bool:
    around = sighting.neighbourhood
    return around[max(0, around.index(sighting.message[0]) - 1)].text.endswith("-" * 60)


def _message(sighting: Sighting) -> str:
    """Its last line first, which is the nearest to the fault."""
    message = _BOILERPLATE.sub("", joined(reversed(texts(sighting.message))))
    return f"{message}\nOpen MPI" if _is_boxed(sighting) else message


def advise(sighting: Sighting, facts: Facts) -> Advice | None:
    message, layer = _message(sighting), layer_of(sighting)
    if not layer:
        return None
    if layer.has_boxes and _is_boxed(sighting) and (launch := first_matching(transports().boxes, message)):
        return Advice(launch.cause, launch.fix, "likely")
    call = search(_CALL, message)
    provider = search(_PROVIDER, f"{message}\n{facts.text}") if layer.has_providers else None
    what = f"{layer.name}, with the provider {provider[1]}," if provider else layer.name
    cause = f"{what} failed in {call[1]}." if call else f"{what} failed."

    case = first_matching((*layer.cases, *transports().cases), message)
    chosen = [f"{name}={value}" for name, value in facts.settings.items() if re.fullmatch(layer.selectors, name)]
    fix = remedies(
        case.fix if case else None,
        f"check that every node has what {' '.join(chosen)} names, or unset that" if chosen else None,
        f"in a container, {layer.in_container}" if facts.in_container else None,
        layer.fix,
        f"to hear more, export {layer.debug}",
    )
    return Advice(f"{case.cause} {cause}", fix, "likely") if case else Advice(cause, fix, "unsure")
