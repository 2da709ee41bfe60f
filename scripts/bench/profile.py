# SPDX-License-Identifier: GPL-2.0-only
"""Where a row's instructions go, as text."""

from collections import defaultdict
from collections.abc import Callable

from .owners import MODULE, WAKE, Place
from .share import Share

TOP = 30
SMALLEST = 0.001  # of the module's share


def _listing(title: str, places: dict[Place, float], name: Callable[[Place], str],
             most: int | None = None) -> list[str]:
    sums: dict[str, float] = defaultdict(float)
    for place, count in places.items():
        sums[name(place)] += count
    total = sum(sums.values())
    if total <= 0:
        return []
    shown = sorted((item for item in sums.items() if item[1] >= SMALLEST * total),
                   key=lambda item: -item[1])[:most]
    if len(shown) < len(sums):
        shown.append(("(others)", total - sum(count for _, count in shown)))
    return ["", f" share  per operation  {title}",
            *(f"{count / total:6.1%}  {count:13,.1f}  {label}" for label, count in shown)]


def _call(place: Place) -> str:
    if place.function == place.caller:
        return place.caller
    return f"{place.helper or '(thunk)'} <- {place.caller}"


def profile(title: str, share: Share) -> str:
    own, summary = share.of(MODULE), share.summary()
    return "\n".join([
        f"{title}: {share.total:,.0f} instructions per operation (QEMU counts {share.icount:,.0f})",
        f"The RDS module's own share is {summary['own']:,}, with {summary['text']:,} in its text",
        *_listing("owner", share.places, lambda place: place.owner),
        *_listing("own share: function with its helpers", own, lambda place: place.caller),
        *_listing("own share: function alone, or helper with all below it <- caller", own, _call),
        *_listing("own share: innermost function", own, lambda place: place.function, TOP),
        *_listing("waking a task: helper <- caller", share.of(WAKE), _call),
        *_listing("all owners: innermost function", share.places, lambda place: place.function,
                  TOP)])
