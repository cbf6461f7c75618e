"""Recognises an envelope's paging fields by their names, and sets them to describe a page.

Every pattern here matches a normalized name.
"""

import math
import re
from collections.abc import Sequence
from enum import Enum
from typing import Any

import attrs
from yarl import URL

from opsim.standin.infer.merging import Merger, as_type
from opsim.standin.infer.names import normalized
from opsim.standin.infer.records import Path
from opsim.standin.infer.shapes import Shape


class Style(Enum):
    """The ways to say where a page starts, best first, each with its parameters' names."""

    AFTER = re.compile(
        r"(page|start|starting)?after(id|cursor)?|sinceid|(page|start|next)?(cursor|marker)"
        r"|(page|next|nextpage|pagination|continuation|skip)token|continu(e|ation)|next"
    )
    NUMBER = re.compile(r"(current|start)?page(number|num|no|index)?")
    OFFSET = re.compile(r"(page)?offset|skip|start(at|index|position)?")
    BEFORE = re.compile(r"(page|ending)?before(id)?")


PAGE_SIZE = re.compile(
    r"(page)?limit|(max)?page(size|len)|\w*perpage|max(results?|items|records|count)?|top|take|size|count"
)
_HAS_MORE = re.compile(r"(has|is)?(more|next)(page|pages|items|results|records)?|(is)?truncated")
_IS_LAST = re.compile(r"(is)?last(page)?|done")
_NEXT = re.compile(
    r"(odata)?next.*|(end|page)?cursor|after|(page|continuation|pagination)token|continu(e|ation)|marker"
)
_PREVIOUS = re.compile(r"(has)?prev.*|before")
_TOTAL = re.compile(
    r"(odata)?total(count|items|results|records|entries|elements|size)?|(odata)?count|results"
)
_PAGE_COUNT = re.compile(r"(total|num|numberof)?pages|pagecount|lastpage")
_LINK = re.compile(r".*(url|uri|link|href|path)|self|first|last")
_TOKEN = re.compile(r"cursor|token|marker|after|offset|continu|id$|key$")
_MAX_DEPTH = 3


@attrs.frozen
class Page:
    keys: Sequence[str]
    start: int
    size: int
    all_keys: Sequence[str]
    """Those of every page."""
    has_more: bool

    @property
    def total(self) -> int:
        return len(self.all_keys)


@attrs.frozen(kw_only=True)
class PageFields:
    page: Page
    url: URL
    number: int
    first_url: URL
    last_url: URL
    next_url: URL | None
    next_cursor: str
    page_takes_token: bool
    """Whether the parameter `page` is a string. Then `next_page` is its value, and not a link."""
    is_from_example: bool

    def fill(self, shape: Shape, envelope: Any, items_at: Path, depth: int = _MAX_DEPTH) -> Any:
        """A copy of the envelope with its paging fields set. The items stay as they are."""
        if not isinstance(envelope, dict):
            return envelope
        result = dict(envelope)
        for name in dict.fromkeys([*envelope, *shape.fields]):
            member, old = shape.member(name), envelope.get(name)
            if (name,) == items_at[:1]:
                result[name] = self.fill(member, old, items_at[1:], depth) if items_at[1:] else old
                continue
            # An optional object, such as `links`, is needed as soon as there is a next page.
            is_needed = old is None and self.next_url and depth
            if is_needed and announces_next_page(member, depth - 1):
                old = Merger().merge(member, {}, {})
            candidates = self._candidates(normalized(name), member, old, depth)
            if fitting := _fitting(member, candidates):
                result[name] = fitting[0]
            elif None in candidates:
                # The schema allows no null here, but a client must be able to find the last page.
                result[name] = "" if member.fits("") else None
                if name not in shape.required:
                    del result[name]
        return result

    def _candidates(self, name: str, shape: Shape, old: Any, depth: int) -> list[Any]:
        """The true values for a field, best first. There are none if it is not about paging."""
        page = self.page
        if "boolean" in shape.types or isinstance(old, bool):
            if _HAS_MORE.fullmatch(name):
                return [page.has_more]
            if _IS_LAST.fullmatch(name):
                return [not page.has_more]
            return [page.start > 0] if _PREVIOUS.fullmatch(name) else []
        if _PREVIOUS.fullmatch(name):
            return [None]
        if _NEXT.fullmatch(name) and not announces_next_page(shape, 1):
            if self.next_url:
                return self._next_page_values(name, shape, old)
            return [None] if shape.fits("") else [None, 0]
        if isinstance(old, dict):
            return [self.fill(shape, old, (), depth - 1)] if depth else []
        if isinstance(old, list):
            links = [{"rel": "next", "href": str(self.next_url)}] if self.next_url else []
            return [links, []] if name == "links" else []
        if name == "url" and isinstance(old, str) and not (self.is_from_example and "://" in old):
            return [self.url.raw_path, str(self.url)]  # Stripe's SDKs page by it, and want a path
        if isinstance(old, str) and ("://" in old or _LINK.fullmatch(name)):
            url = (
                self.first_url if "first" in name else self.last_url if "last" in name else self.url
            )
            return _link_forms(url, name, old)
        if name in ("firstid", "lastid"):
            return [page.keys[0 if name == "firstid" else -1] if page.keys else None]
        figures = (
            (_TOTAL, page.total),
            (_PAGE_COUNT, max(math.ceil(page.total / page.size), 1)),
            (PAGE_SIZE, page.size),
            (Style.NUMBER.value, self.number),
            (Style.OFFSET.value, page.start),
        )
        return [n for names, n in figures if names.fullmatch(name) and shape.may_be_scalar][:1]

    def _next_page_values(self, name: str, shape: Shape, old: Any) -> list[Any]:
        """For a field that leads to the next page: an object, a number, a link or a cursor."""
        assert self.next_url
        if shape.fields:
            inner = {
                field: self._next_page_values(normalized(field), shape.member(field), None)[0]
                for field in shape.fields
            }
            return [Merger().merge(shape, {}, inner)]
        if shape.types & {"integer", "number"} or isinstance(old, int):
            next_offset = self.page.start + self.page.size
            return [self.number + 1 if "page" in name else self.next_cursor, next_offset]
        links = _link_forms(self.next_url, name, old)
        return links if self._is_link(name, shape, old) else [self.next_cursor, *links]

    def _is_link(self, name: str, shape: Shape, old: Any) -> bool:
        """Whether a string is a link and not a cursor: by its name, and else by its description."""
        if _LINK.fullmatch(name):
            return True
        if _TOKEN.search(name) or self.page_takes_token:
            return False
        hints = [
            old,
            *(v for k in ("format", "example", "description") for v in shape.values_of(k)),
        ]
        text = " ".join(map(str, hints)).lower()
        mentions_link = re.search(r"://|\bur[li]\b|\blink\b", text)
        return bool(mentions_link) or not re.search("cursor|token", text)


def _fitting(shape: Shape, candidates: list[Any]) -> list[Any]:
    """The candidates that the schema allows, each converted to its type."""
    return [
        typed
        for each in candidates
        if (typed := None if each is None else as_type(shape, each)) is not None
        or (each is None and shape.fits(None))
    ]


def _link_forms(url: URL, name: str, old: Any) -> list[str]:
    """Absolute and relative. The relative one is first if the example or the name suggests it."""
    absolute, relative = str(url), str(url.relative())
    is_relative = str(old).startswith("/") or name.endswith(("path", "pageuri"))
    return [relative, absolute] if is_relative else [absolute, relative]


def announces_next_page(shape: Shape, depth: int = _MAX_DEPTH) -> bool:
    """Whether an envelope has a field such as `has_more` or `next_cursor`."""
    for name in shape.fields:
        if _HAS_MORE.fullmatch(normalized(name)) or _NEXT.fullmatch(normalized(name)):
            return True
        if depth and announces_next_page(shape.member(name), depth - 1):
            return True
    return False
