"""Sweeps: schedules that fault every call at once, to expose state kept between calls."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import accumulate

import attrs

from opsim.model import CallName, Schedule, Step, Target
from opsim.search.loop import Inquiry
from opsim.search.sites import Site

# The failures that a client can tell apart. It cannot see the phase, so a sweep uses only one.
_SYMPTOMS = "error", "drop", "malformed"


@attrs.frozen
class PlacedFault:
    """A fault on one call of the clean run."""

    site: Site
    fault: str
    added: tuple[Target, ...]
    """The extra calls, such as retries, that this fault was seen to cause."""
    on_retry: str | None = None
    """A fault for the call's first retry."""

    def moved_to(self, site: Site) -> "PlacedFault":
        """The same on another turn of its loop."""
        added = tuple(site.target if each == self.site.target else each for each in self.added)
        return attrs.evolve(self, site=site, added=added)

    @property
    def faults(self) -> tuple[str, ...]:
        return (self.fault, self.on_retry) if self.on_retry else (self.fault,)


Sweep = tuple[PlacedFault, ...]


def schedule_of(sweep: Sweep) -> Schedule:
    """Number the steps, allowing for the extra calls that each earlier fault causes."""
    shift, steps = Counter[Target](), list[Step]()
    for placed in sweep:
        target = placed.site.target
        numbered = enumerate(placed.faults, placed.site.number + shift[target])
        steps += [Step(CallName(target, number), fault) for number, fault in numbered]
        shift.update(placed.added * len(placed.faults))
    return Schedule(tuple(dict.fromkeys(steps)))


def sweeps_over(
    recoverable: Sequence[Mapping[str, PlacedFault]],
    fatal: Sequence[PlacedFault],
    *,
    is_deep: bool,
    fault_retries: bool,
) -> list[Sweep]:
    """Build the sweeps from the results of the single faults.

    `recoverable` has, for each call in order, the faults from which the client recovered. `fatal`
    has those after which it gave up, or needed a restart or another worker.
    """
    sweeps = [
        *_mixed_sweeps(recoverable, is_deep=is_deep),
        *_uniform_sweeps(recoverable, fault_retries=fault_retries),
        *_sweeps_with_a_fatal_fault(recoverable, fatal),
    ]
    return [sweep for sweep in dict.fromkeys(sweeps) if len(sweep) > 1]


def _mixed_sweeps(
    recoverable: Sequence[Mapping[str, PlacedFault]], *, is_deep: bool
) -> Iterator[Sweep]:
    """Different symptoms on different calls."""
    for phase in "-after", "":
        for symptoms in _symptom_rows(len(recoverable), is_deep=is_deep):
            row = (
                faults.get(symptom + phase) or faults.get(symptom) or faults.get(f"{symptom}-after")
                for faults, symptom in zip(recoverable, symptoms, strict=True)
            )
            yield tuple(filter(None, row))


def _symptom_rows(count: int, *, is_deep: bool) -> Iterator[list[str]]:
    """Rows with one symptom for each call.

    The first three give all calls the same symptom. With the others, any two calls among nine
    consecutive ones get every pair of symptoms.
    """
    strides = [(0, 1), *((step, width) for width in (1, 3) for step in (1, 2))]
    for step, width in strides if is_deep else strides[:1]:
        for start in range(3):
            yield [_SYMPTOMS[(start + step * (place // width)) % 3] for place in range(count)]


def _uniform_sweeps(
    recoverable: Sequence[Mapping[str, PlacedFault]], *, fault_retries: bool
) -> Iterator[Sweep]:
    """One fault on every call and, with `fault_retries`, each fault on its first retry too."""
    names = sorted({fault for faults in recoverable for fault in faults})
    for fault in names:
        sweep = tuple(faults[fault] for faults in recoverable if fault in faults)
        yield sweep
        for on_retry in names if fault_retries else ():
            yield tuple(
                attrs.evolve(placed, on_retry=on_retry)
                if placed.added == (placed.site.target,) and on_retry in faults
                else placed
                for faults in recoverable
                if (placed := faults.get(fault))
            )


def _sweeps_with_a_fatal_fault(
    recoverable: Sequence[Mapping[str, PlacedFault]], fatal: Sequence[PlacedFault]
) -> Iterator[Sweep]:
    """One fatal fault, since it may end the run, and recoverable ones on all the other calls."""
    for one in fatal:
        others = [
            faults.get(one.fault) or first
            for faults in recoverable
            if (first := next(iter(faults.values()))).site != one.site
        ]
        if any(placed.site.index < one.site.index for placed in others):
            yield tuple(sorted([one, *others], key=lambda placed: placed.site.index))


def follow_ups_of(sweep: Sweep, fired: int, chosen: Collection[Site]) -> list[Sweep]:
    """Sweeps that reach the later calls, if the client gave up on this one after `fired` faults.

    A client with a budget of retries does that. Each follow-up keeps the faults that the client
    got through, and adds one that it never reached. Plain errors are followed up on every call,
    and other faults only on the `chosen` calls.
    """
    faults = {fault for placed in sweep for fault in placed.faults}
    passed = sum(total < fired for total in accumulate(len(placed.faults) for placed in sweep))
    if len(faults) > 1 or not (passed or sweep[0].on_retry):
        return []
    is_plain_error = faults <= {"error", "error-after"}
    rest = (placed for placed in sweep[passed + 1 :] if is_plain_error or placed.site in chosen)
    return [(placed,) if placed.on_retry else (*sweep[:passed], placed) for placed in rest]


def shrink(sweep: Sweep, still_breaks: Callable[[Sweep], Inquiry[bool]]) -> Inquiry[Sweep]:
    """Remove ever smaller chunks of faults, and then those on retries, while it still breaks."""
    size = max(1, len(sweep) // 2)
    while size:
        start = 0
        while start < len(sweep):
            smaller = sweep[:start] + sweep[start + size :]
            if smaller and (yield from still_breaks(smaller)):
                sweep = smaller
            else:
                start += size
        size //= 2
    for place, placed in enumerate(sweep):
        once = (*sweep[:place], attrs.evolve(placed, on_retry=None), *sweep[place + 1 :])
        if placed.on_retry and (yield from still_breaks(once)):
            sweep = once
    return sweep
