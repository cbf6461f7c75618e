"""Finds a list's paging parameters, and selects the page that a request asks for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from yarl import URL

from opsim.model import TIME
from opsim.standin.infer.names import as_count, normalized
from opsim.standin.infer.page_fields import PAGE_SIZE, Page, PageFields, Style, announces_next_page
from opsim.standin.infer.shapes import Shape
from opsim.standin.infer.views import View

_DEFAULT_SIZE = 1_000
_OWN_CURSOR = "opsim_after"
"""For the links to a next page, where the document has no parameter that leads there."""


class Paging:
    def __init__(self, inputs: Mapping[str, Shape], view: View, item: Shape) -> None:
        self.view, self._inputs = view, dict(inputs)
        for name, shape in inputs.items():  # JSON:API's `page[size]`
            if normalized(name) == "page" and "object" in shape.types:
                del self._inputs[name]
                self._inputs |= {f"{name}[{each}]": shape.member(each) for each in shape.fields}
        names = [name for name, shape in self._inputs.items() if not _is_filter(name, shape, item)]
        self._size_parameters = [name for name in names if PAGE_SIZE.fullmatch(normalized(name))]
        self._styles = {
            name: style
            for style in Style
            for name in names
            if style.value.fullmatch(normalized(name))
        }
        """The parameters that say where a page starts. The link to the next page uses the first."""
        self.has_pages = bool(self._styles) or announces_next_page(view.body)
        if set(self._styles.values()) <= {Style.BEFORE}:
            self._styles = {_OWN_CURSOR: Style.AFTER} | self._styles
        self.parameters = {*self._size_parameters, *self._styles}

    def select(
        self, query: Mapping[str, str], keys: Sequence[str], is_listed: Callable[[str], bool]
    ) -> Page:
        """`keys` includes deleted and filtered-out resources, since a cursor may name one."""
        listed = list(filter(is_listed, keys))
        size, start, total = self._size(query) or len(listed) or 1, 0, len(listed)
        parameter, text = self._position(query, keys)
        style, number = self._styles.get(parameter), as_count(text)
        if style is Style.BEFORE:
            if text in keys:
                end = len(set(listed).intersection(keys[: keys.index(text)]))
                return Page(listed[max(end - size, 0) : end], 0, size, listed, has_more=end > size)
        elif style is Style.AFTER and text in keys:
            start = len(set(listed).intersection(keys[: keys.index(text) + 1]))
        elif style in (Style.NUMBER, Style.OFFSET) and number is not None:
            start = max(number - self._origin(parameter), 0) * (
                size if style is Style.NUMBER else 1
            )
        elif style and text not in ("0", "*"):
            start = total  # an unknown cursor ends the list, as starting over could loop for ever
        return Page(
            listed[start : start + size], start, size, listed, has_more=start + size < total
        )

    def _position(self, query: Mapping[str, str], keys: Sequence[str]) -> tuple[str, str]:
        """The parameter that says where the page starts, and its value; or two empty strings."""
        for name in self._styles:
            text = query.get(name)
            if text and (text in keys or not TIME.match(text)):  # `after=2026-01-01` is no cursor
                return name, text
        return "", ""

    def _size(self, query: Mapping[str, str]) -> int | None:
        """The size asked for. A default applies only if a client has a way to get the rest."""
        sizes = [query.get(name, "") for name in self._size_parameters]
        if self.has_pages:
            for name in self._size_parameters:
                sizes += map(str, self._inputs[name].values_of("default"))
            sizes.append(str(_DEFAULT_SIZE))
        return next(filter(None, map(as_count, sizes)), None)

    def _origin(self, parameter: str) -> int:
        """Whether a page number or an offset counts from 0 or from 1."""
        shape = self._inputs[parameter]
        hints = [n for n in shape.values_of("default") + shape.values_of("minimum") if n in (0, 1)]
        return int(hints[0]) if hints else int(self._styles[parameter] is Style.NUMBER)

    def _position_after(self, key: str, count: int, size: int) -> tuple[str, str]:
        """The parameter and value that ask for what follows `count` items, ending at `key`."""
        name, style = next(iter(self._styles.items()))
        if style is Style.AFTER:
            return name, key
        return name, str(self._origin(name) + (count // size if style is Style.NUMBER else count))

    def _next_position(self, page: Page) -> tuple[str, str]:
        return self._position_after(page.keys[-1], page.start + page.size, page.size)

    def _url_at(self, url: URL, *position: tuple[str, str]) -> URL:
        """With no position, it is the first page's."""
        return url.without_query_params(*self._styles).extend_query(position)

    def next_url(self, page: Page, url: URL) -> URL | None:
        return self._url_at(url, self._next_position(page)) if page.has_more and page.keys else None

    def _last_url(self, page: Page, url: URL) -> URL:
        if not page.has_more:
            return url
        before = (page.total - 1) // page.size * page.size
        return self._url_at(url, self._position_after(page.all_keys[before - 1], before, page.size))

    def with_page_fields(self, body: Any, page: Page, url: URL) -> Any:
        """The body with its totals, cursors and links set to describe this page."""
        by_number = next((n for n, style in self._styles.items() if style is Style.NUMBER), None)
        next_url = self.next_url(page, url)
        fields = PageFields(
            page=page,
            url=url,
            number=page.start // page.size + (self._origin(by_number) if by_number else 1),
            first_url=self._url_at(url),
            last_url=self._last_url(page, url),
            next_url=next_url,
            next_cursor=self._next_position(page)[1] if next_url else "",
            page_takes_token=bool(by_number and self._inputs[by_number].types == {"string"}),
            is_from_example=bool(self.view.response.examples),
        )
        return fields.fill(self.view.body, body, self.view.path)


def _is_filter(name: str, shape: Shape, item: Shape) -> bool:
    """A shoe's `size` and an event's `start` are filters, although paging uses those names too."""
    if item.find_field(name) and normalized(name) not in ("limit", "offset", "page", "cursor"):
        return True
    return any(each in ("date", "date-time") for each in shape.values_of("format"))
