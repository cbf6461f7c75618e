"""What a call raises when the corpus has no answer, with the entries that came nearest."""

import difflib
import heapq
from collections.abc import Sequence
from typing import Any

from opsim.corpus.corpus import CorpusEntry
from opsim.corpus.gaps import differences, leaves_of
from opsim.corpus.keys import Key
from opsim.masking import MASK, USUAL
from opsim.model import show
from opsim.values import leaves, plain

_MAX_RANKED = 2000
_MAX_SHOWN = 3


class MissError(Exception):
    """No answer. Not a LookupError, which the code under test may well expect and handle."""

    def __init__(
        self,
        method: str,
        problem: str,
        input: Any = None,
        tenant: str | None = None,
        entries: Sequence[CorpusEntry] = (),
        fields: Sequence[str] = (),
    ) -> None:
        """`fields` are the ones that were compared, or none for all."""
        super().__init__(method, problem)
        self.method = method
        self.problem = problem
        self.input = input
        self.tenant = tenant
        self.entries = entries
        self.fields = fields
        self.masking = USUAL

    def __str__(self) -> str:
        # Ranked only now: a miss that falls through, or that a lower layer answers, is never read.
        asked, shown = leaves_of(self._compared(self.input)), self._shown(self.input)
        tenant = "" if self.tenant is None else f" for tenant {show(self.tenant)}"
        lines = [f"{self.masking.mask(self.method)}({_line(shown)}){tenant}: {self.problem}"]
        has_secret = any(MASK in text for text in shown.values())
        ranked = []
        for entry in self.entries[-_MAX_RANKED:]:
            input = _input_of(entry, has_secret)
            known = leaves_of(self._compared(input))
            # If only gaps differ, one held an id that a reply issued, so name those fields.
            differing = differences(known, asked, recorded=entry.is_recording) or [
                path for path in asked if asked[path] != known[path] and entry.is_recording
            ]
            ranked.append((_distance(asked, known, differing), entry, input, differing))
        if nearest := heapq.nsmallest(_MAX_SHOWN, ranked, key=lambda each: each[0]):
            lines.append("Nearest entries:")
        for _, entry, input, differing in nearest:
            names = self.masking.mask(", ".join(name or "key" for name in differing))
            why = f"  differs in {show(names, 80)}" if differing else ""
            place = f"  ({entry.origin[0]}, entry {entry.origin[1]})" if entry.origin else ""
            lines.append(f"  {_line(self._shown(input)) or '(no input)'}{why}{place}")
        return "\n".join(lines)

    def _compared(self, input: Any) -> Any:
        if self.fields and isinstance(input, dict):
            return Key(tuple(self.fields))(input)
        return {} if input is None else input

    def _shown(self, input: Any) -> dict[str, str]:
        masked = self.masking.mask(plain(self._compared(input)))
        found = leaves(masked) if masked != {} else ()
        return {show(path or "key"): show(value, 2000) for path, value in found}


class NoSuchKeyError(MissError):
    """No entry is for this call."""


class UsedUpError(MissError):
    """There are entries for this call, and earlier calls took them all."""


def _input_of(entry: CorpusEntry, has_secret: bool) -> Any:
    if entry.input or entry.key is None:
        return entry.input
    # A bare key has no name to be masked by, and may be the call's secret argument.
    return MASK if has_secret and not isinstance(entry.key, dict) else entry.key


def _line(shown: dict[str, str]) -> str:
    text = ", ".join(f"{name}={v if len(v) <= 60 else v[:57] + '...'}" for name, v in shown.items())
    return text if len(text) <= 300 else text[:297] + "..."


def _distance(asked: dict[str, Any], known: dict[str, Any], names: list[str]) -> tuple[int, float]:
    pairs = [(str(asked.get(name, ""))[:60], str(known.get(name, ""))[:60]) for name in names[:5]]
    return len(names), -sum(difflib.SequenceMatcher(None, *pair).quick_ratio() for pair in pairs)
