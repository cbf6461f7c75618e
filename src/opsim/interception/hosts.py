"""Host patterns, and the user's choice to block or to pass the hosts that have no stand-in."""

import contextlib
import functools
import ipaddress
import re
import socket
from collections.abc import Iterable
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Self

import attrs
from yarl import URL

from opsim.errors import SetupError
from opsim.masking import mask
from opsim_contracts.constraints import quote

WEB_PORTS = frozenset({80, 443, 8080, 8443})
_NAME = re.compile(r"[a-z0-9_*-]{1,63}(\.[a-z0-9_*-]{1,63})*|[0-9a-f:.]+")


def is_host(name: str) -> bool:
    return len(name) < 254 and bool(_NAME.fullmatch(name))


def host_of(url: URL) -> str:
    return (url.raw_host or "").lower().removesuffix(".")


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


@functools.lru_cache(maxsize=256)
def is_nearby(host: str) -> bool:
    """Whether it is known to be on this machine or a private network. This may wait for DNS."""
    if is_loopback(host):
        return True
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return False
    return not any(ipaddress.ip_address(address[0]).is_global for *_, address in found)


@attrs.frozen
class Pattern:
    """A host name, in which `*` matches anything, with an optional port."""

    glob: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `host` or `host:port`. A URL with no path is accepted too."""
        with contextlib.suppress(ValueError):
            url = URL(text.strip() if "://" in text else f"//{text.strip()}")
            if is_host(host_of(url)) and url.path_qs in ("", "/") and not url.user:
                return cls(host_of(url), url.explicit_port)
        raise SetupError(
            "a host is a name such as api.stripe.com, *.sentry.io or pay.test:8444, with no path; "
            f"not {quote(mask(text))}"
        )

    def matches(self, host: str, port: int | None = None) -> bool:
        return fnmatchcase(host, self.glob) and (None in (self.port, port) or self.port == port)


class Treatment(Enum):
    BLOCK = auto()
    PASS = auto()


@attrs.frozen
class Hosts:
    """The hosts that the user blocks or passes, with the most specific pattern first."""

    rules: tuple[tuple[Pattern, Treatment], ...] = ()

    @classmethod
    def parse(cls, *, block: Iterable[str] = (), passed: Iterable[str] = ()) -> Self:
        rules = dict.fromkeys(map(Pattern.parse, block), Treatment.BLOCK)
        for pattern in map(Pattern.parse, passed):
            if rules.setdefault(pattern, Treatment.PASS) is Treatment.BLOCK:
                raise SetupError(f"{pattern.glob} is both blocked and passed; choose one")
        return cls(tuple(sorted(rules.items(), key=lambda rule: _most_specific_first(rule[0]))))

    @property
    def passes_any(self) -> bool:
        return any(treatment is Treatment.PASS for _, treatment in self.rules)

    def treatment(self, host: str, port: int | None = None) -> Treatment | None:
        return next(
            (treatment for pattern, treatment in self.rules if pattern.matches(host, port)), None
        )


def _most_specific_first(pattern: Pattern) -> tuple[bool, int, bool]:
    return "*" in pattern.glob, -len(pattern.glob), pattern.port is None
