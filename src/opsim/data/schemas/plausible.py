"""Values that suit a format or a property's name. Addresses come from reserved ranges."""

import base64
import re
import time
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache
from random import Random

Maker = Callable[[Random], str]

# A fixed epoch: a seed's data must not depend on the day on which it is asked for.
_EPOCH_S = 1_704_067_200  # the start of 2024
_SPAN_S = 2 * 365 * 86_400


def _one_of(words: str) -> Maker:
    options = [word.replace("_", " ") for word in words.split()]
    return lambda rng: options[int(rng.random() * len(options))]


noun = _one_of(
    "account batch budget cache channel cluster contract device export gateway index invoice "
    "ledger market message network order payment policy project queue record region release "
    "report review route schedule service session shipment signal storage ticket update worker"
)
_adjective = _one_of(
    "annual backup central daily draft early external final global internal late local main "
    "manual monthly new nightly open pending primary private public quick recent shared standard"
)
_verb = _one_of("Approve Archive Check Close Confirm Move Prepare Renew Restart Review Send Update")
_given = _one_of("Ada Amir Ana Chen Elena Femi Hana Ivan Jonas Kofi Lena Maya Noor Omar Priya Sam")
_family = _one_of("Adams Berg Costa Diaz Evans Haddad Ito Khan Kim Meyer Novak Okafor Rossi Silva")


def _instant_s(rng: Random) -> int:
    return _EPOCH_S + rng.randrange(_SPAN_S)


def _date_time(rng: Random) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(_instant_s(rng)))


def _slug(rng: Random) -> str:
    return f"{_adjective(rng)}-{noun(rng)}"


def _sentence(rng: Random) -> str:
    return f"{_verb(rng)} the {_adjective(rng)} {noun(rng)}"


def _host(rng: Random) -> str:
    return f"{noun(rng)}.example.{rng.choice(('com', 'org', 'net'))}"


def _email(rng: Random) -> str:
    return f"{_given(rng)}.{_family(rng)}{rng.randrange(100)}@example.com".lower()


def _path(rng: Random) -> str:
    return f"/{noun(rng)}/{rng.randrange(1, 10_000)}"


def _url(rng: Random) -> str:
    return f"https://{_host(rng)}{_path(rng)}"


def _phone(rng: Random) -> str:
    return f"+1{rng.randrange(201, 990)}55501{rng.randrange(100):02}"


def _uuid(rng: Random) -> str:
    h = f"{rng.getrandbits(120):030x}"
    return f"{h[:8]}-{h[8:12]}-4{h[12:15]}-a{h[15:18]}-{h[18:]}"


def _digits(rng: Random) -> str:
    return str(rng.randrange(10_000, 100_000))


def _price(rng: Random) -> str:
    return f"{rng.randrange(1, 500)}.{rng.randrange(100):02}"


def _spread(table: dict[str, Maker]) -> dict[str, Maker]:
    return {name: make for names, make in table.items() for name in names.split()}


_FORMATS = _spread(
    {
        "date-time": _date_time,
        "date": lambda rng: _date_time(rng)[:10],
        "time": lambda rng: _date_time(rng)[11:],
        "date-time-rfc-2822 http-date": lambda rng: formatdate(_instant_s(rng), usegmt=True),
        "duration": lambda rng: f"PT{rng.randrange(1, 24)}H{rng.randrange(1, 60)}M",
        "email idn-email": _email,
        "hostname idn-hostname": _host,
        "ipv4 ipvanyaddress": lambda rng: (
            f"198.{rng.randint(18, 19)}.{rng.randrange(256)}.{rng.randrange(1, 255)}"
        ),
        "ipv6": lambda rng: f"2001:db8::{rng.randrange(1, 2**16):x}:{rng.randrange(1, 2**16):x}",
        "uri iri url uri-reference iri-reference": _url,
        "uri-template": lambda rng: f"https://{_host(rng)}/{noun(rng)}/{{id}}",
        "uuid uuid4 guid": _uuid,
        "json-pointer path": _path,
        "relative-json-pointer": lambda rng: f"{rng.randrange(3)}{_path(rng)}",
        "regex": lambda rng: f"^{noun(rng)}-[0-9]+$",
        "byte base64": lambda rng: base64.b64encode(_slug(rng).encode()).decode(),
        "phone-number phone": _phone,
        "decimal double float": _price,
        "int32 int64 uint32 uint64": _digits,
    }
)
# The shortest spellings, for a format under a tight maxLength.
_SHORT_FORMATS = _spread(
    {
        "email idn-email": lambda rng: f"{noun(rng)[: rng.randint(1, 5)]}@a.test",
        "hostname idn-hostname": lambda rng: f"{noun(rng)[: rng.randint(1, 5)]}.test",
        "uri iri url": lambda rng: f"http://{noun(rng)[: rng.randint(1, 5)]}.test",
        "duration": lambda rng: f"P{rng.randint(1, 9)}D",
        "ipv4": lambda rng: f"10.0.0.{rng.randint(1, 9)}",
    }
)
_NAMES = _spread(
    {
        "email mail": _email,
        "url uri link href website": _url,
        "host hostname domain": _host,
        "ip": _FORMATS["ipv4"],
        "uuid guid": _FORMATS["uuid"],
        "at timestamp time created updated": _date_time,
        "date birthday": _FORMATS["date"],
        "phone phonenumber mobile": _phone,
        "id sid ref reference key token": lambda rng: f"{rng.getrandbits(48):012x}",
        "firstname givenname": _given,
        "lastname familyname surname": _family,
        "fullname author owner customer": lambda rng: f"{_given(rng)} {_family(rng)}",
        "user username login": lambda rng: f"{_given(rng).lower()}{rng.randrange(100)}",
        "name label": lambda rng: f"{_adjective(rng)} {noun(rng)}".title(),
        "title subject summary description body message text note notes comment reason": _sentence,
        "city": _one_of("Accra Austin Berlin Lima Lisbon Osaka Oslo Pune Toronto"),
        "country countrycode": _one_of("BR CA DE FR GB IN JP NG US"),
        "currency currencycode": _one_of("AUD CAD CHF EUR GBP INR JPY USD"),
        "language locale": _one_of("de en es fr ja pt"),
        "status state": _one_of("active pending completed failed"),
        "street address": lambda rng: f"{rng.randrange(1, 200)} {noun(rng).title()} Street",
        "zip zipcode postcode postalcode": _digits,
        "price amount": _price,
        "path": _path,
        "version": lambda rng: f"{rng.randrange(5)}.{rng.randrange(20)}.{rng.randrange(10)}",
    }
)
_RANGES = {
    name: bounds
    for names, bounds in {
        "age": (18, 90),
        "year": (1990, 2025),
        "month": (1, 12),
        "day": (1, 28),
        "port": (1024, 65_535),
        "lat latitude": (-90, 90),
        "lon lng longitude": (-180, 180),
        "percent percentage pct": (0, 100),
        "count quantity qty page attempts retries": (1, 20),
        "id minor cents": (100, 99_999),
        "at timestamp created updated": (_EPOCH_S, _EPOCH_S + _SPAN_S),
    }.items()
    for name in names.split()
}


@lru_cache(maxsize=4096)
def _keys(name: str) -> tuple[str, ...]:
    """`billingZipCode` is looked up as "zipcode", then "code"; `photoUrls` also as "url"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)] or [""]
    return "".join(words[-2:]), words[-1], words[-1].removesuffix("s")


@lru_cache(maxsize=4096)
def text_maker(name: str, formats: tuple[str, ...]) -> Maker:
    known = [_FORMATS.get(each) for each in formats] + [_NAMES.get(key) for key in _keys(name)]
    return next(filter(None, known), _slug)


def respell(text: str, formats: tuple[str, ...], rng: Random) -> str:
    """Another spelling that the format allows, for a pattern or a length that wants one."""
    if "date-time" in formats or "time" in formats:
        fraction = f"{rng.random():.9f}"[1 : rng.choice((0, 0, 5, 5, 5, 8, 9, 11))]
        return text.removesuffix("Z") + fraction + rng.choice(("Z", "+00:00"))
    return rng.choice((text, text, text.upper(), text.replace("https:", "http:")))


def resized(text: str, formats: tuple[str, ...], low: int, high: int, rng: Random) -> str:
    """The text made longer or shorter, where its format leaves room for that."""
    form = next((each for each in formats if each in _SHORT_FORMATS), "")
    if len(text) > high:
        text = _SHORT_FORMATS[form](rng) if form else text[:high].rstrip("- ")
    missing = max(0, low - len(text))
    filler = "".join(noun(rng) for _ in range(missing // 5 + 1))[:missing] if missing else ""
    if "email" in form or "hostname" in form:  # as labels, each of a legal length
        filler = re.sub(r"(.{30}).(?=.)", r"\1.", filler)
        mailbox, at, host = text.rpartition("@")
        return mailbox + at + filler + host
    return text + filler


@lru_cache(maxsize=4096)
def number_range(name: str, formats: tuple[str, ...]) -> tuple[int, int] | None:
    keys = ("timestamp",) if "unix-time" in formats else _keys(name)
    return next((_RANGES[key] for key in keys if key in _RANGES), None)
