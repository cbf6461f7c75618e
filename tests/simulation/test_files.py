import dataclasses
import enum
import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar

import attrs
import pydantic
import pytest

from opsim.documents import DocumentError
from opsim.simulation import NoSuchKeyError, RecordedError, Responder, Simulation

T = TypeVar("T")


class Tier(enum.StrEnum):
    GOLD = "gold"


@attrs.frozen
class Quote:
    amount: int = attrs.field(validator=attrs.validators.ge(0))
    tier: Tier = Tier.GOLD


@dataclasses.dataclass
class Page(Generic[T]):
    items: list[T]
    next: "Page[T] | None" = None


class Point(NamedTuple):
    x: int
    y: int = 0


class Row(TypedDict):
    id: int
    note: NotRequired[str]


class Model(pydantic.BaseModel):
    on: date
    count: int


class Pricing:
    def quote(self, plan: str) -> Quote: ...


class DeclinedError(Exception):
    def __init__(self):
        raise AssertionError("a file must not run this")


@pytest.fixture
def write(tmp_path):
    def write(text, name="corpus.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def entries(*rows):
    return "version: 1\nmethods:\n  Pricing.quote:\n" + "".join(f"    - {row}\n" for row in rows)


def loaded(write, hint, value):
    class Api:
        def get(self) -> hint: ...

    sim = Simulation()
    api = sim.double(Api)
    sim.load(
        write(json.dumps({"version": 1, "methods": {"Api.get": [{"output": value}]}}), "c.json")
    )
    return api.get()


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (Quote, {"Amount": 4, "tier": "GOLD"}, Quote(4)),
        (Page[Point], {"items": [], "next": {"items": [{"x": 1}]}}, Page([], Page([Point(1)]))),
        (Row, {"id": 1}, {"id": 1}),
        (Model, {"on": "2026-09-01", "count": 1}, Model(on=date(2026, 9, 1), count=1)),
        (Quote | Point | None, {"x": 1}, Point(1)),
        (int | str, "12", "12"),
        (float, 1, 1.0),
        (dict[int, Decimal], {"1": "1.10"}, {1: Decimal("1.10")}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (frozenset[Literal["a", "b"]], ["a"], frozenset("a")),
        (datetime, "2026-09-01 00:00Z", datetime(2026, 9, 1, tzinfo=UTC)),
        (NewType("Id", int), 1, 1),
        (bytes, {"$base64": "/wA="}, b"\xff\0"),
        (None, None, None),
    ],
)
def test_an_output_becomes_the_return_type(write, hint, value, expected):
    output = loaded(write, hint, value)
    assert (output, type(output)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (int, "12", "must be an integer"),
        (int, 1.9, "must be an integer"),
        (int, True, "must be an integer"),
        (NewType("Id", int), "1", "must be an integer"),
        (str, None, "must be a string"),
        (bool, "false", "must be true or false"),
        (list[str], "abc", "must be a list"),
        (Tier, "tin", "must be one of gold"),
        (Literal[1], True, "must be one of 1"),
        (Quote, [], "must be a mapping"),
        (Quote, {}, "output.amount is required"),
        (Quote, {"amount": -1}, "must be >= 0"),
        (Quote, {"amuont": 1}, "did you mean 'amount'"),
        (Quote, {"$type": "Popen", "amount": 1}, "must be a Quote"),
        (Page[Point] | None, {"items": [{"x": "1"}]}, r"output.items\[0\].x must be an integer"),
        (Row, {"id": "1"}, "output.id must be an integer"),
        (Model, {"on": "2026-09-01", "count": "1"}, "output.count"),
        (date, "01/02/2026", "such as 2026-09-01"),
        (Pricing, {}, "cannot be built"),
        ("NotImported", {}, "cannot be checked against NotImported"),
        (None, 1, "must be null"),
    ],
)
def test_an_output_is_never_coerced(write, hint, value, message):
    with pytest.raises(DocumentError, match=message):
        loaded(write, hint, value)


@pytest.mark.parametrize("double_first", [True, False])
def test_a_fixture_that_no_longer_fits_names_file_entry_and_field(write, double_first):
    path = write(entries("{output: {amount: 1}}", "{output: {amount: forty}}"))
    sim = Simulation()
    steps = [lambda: sim.double(Pricing), lambda: sim.load(path)]
    first, second = steps if double_first else steps[::-1]
    first()
    with pytest.raises(DocumentError) as error:
        second()
    assert str(error.value) == (
        f"{path}: Pricing.quote, entry 2: output.amount must be an integer, not 'forty'"
    )
    assert len(sim.corpus("Pricing.quote")) == (0 if double_first else 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods: {}", "no version"),
        ("version: 2\nshiny: 1", "version 2"),
        ("version: 1\nmethods: [a]", "must be a mapping"),
        (entries("{input: {plan: a}}"), "entry 1: give an output"),
        (entries("{output: 1, error: KeyError}"), "not both"),
        (entries("{output: 1, tennant: a}"), "did you mean 'tenant'"),
        (entries("{output: {$base64: '?'}}"), r"not a valid \$base64"),
        (entries("{output: !!python/object/apply:os.getpid []}"), "not supported"),
        ("version: 1\nmethods: {a: {strategy: os.getpid, entries: []}}", "not a strategy"),
        ("version: 1\nmethods: {a: {strategy: {name: random, atEnd: wrap}, entries: []}}", "atEnd"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, text, message):
    with pytest.raises(DocumentError, match=f"corpus.yaml: .*{message}"):
        Simulation().load(write(text))


@pytest.mark.parametrize(
    ("name", "raised"),
    [
        ("TimeoutError", TimeoutError),
        ("DeclinedError", DeclinedError),
        ("json.JSONDecodeError", json.JSONDecodeError),
        ("this.Error", RecordedError),
        ("os.getpid", RecordedError),
        ("SystemExit", RecordedError),
    ],
)
def test_an_error_is_found_among_loaded_classes_and_nothing_is_run(write, name, raised):
    sim = Simulation()
    sim.load(write(entries(f"{{input: {{plan: a}}, error: {{type: {name}, message: nope}}}}")))
    with pytest.raises(raised, match="nope"):
        sim.double(Pricing).quote("a")
    assert "this" not in sys.modules


def test_a_file_names_a_strategy_for_plain_json_operations(write):
    responder = Responder()
    path = write("""
        version: 1
        methods:
          POST /quotes:
            strategy: {name: Nearest_Match, fields: [{path: body.seats, by: numeric}]}
            entries:
              - {input: {body: {seats: 1}}, output: {status: 200}}
              - {input: {body: {seats: 100}}, output: {status: 402}}
    """)
    responder.load(path)
    responder.load(path)
    assert len(responder.corpus("POST /quotes")) == 2
    assert responder.answer("POST /quotes", {"body": {"seats": 90}}).output == {"status": 402}
    assert responder.choice("GET /other") is None


def test_an_edited_input_is_not_undone_by_the_key_left_beside_it(write):
    sim = Simulation()
    sim.load(write(entries("{key: {plan: gold}, input: {plan: tin}, output: {amount: 1}}")))
    pricing = sim.double(Pricing)
    assert pricing.quote("tin") == Quote(1)
    with pytest.raises(NoSuchKeyError):
        pricing.quote("gold")


@dataclasses.dataclass
class Plus:
    left: "Plus | Times | int"
    op: Literal["+"] = "+"


@dataclasses.dataclass
class Times:
    left: "Plus | Times | int"
    op: Literal["*"] = "*"


class Parser:
    def parse(self) -> Plus | Times: ...


def test_unions_within_unions_do_not_double_the_work_or_the_message():
    def nested(leaf, **op):
        for _ in range(40):
            leaf = {"left": leaf, **op}
        return leaf

    sim = Simulation()
    sim.double(Parser)
    assert type(sim.corpus("Parser.parse").add({}, nested(1, op="*")).output.left) is Times
    with pytest.raises(ValueError, match="fits no part") as refusal:
        sim.corpus("Parser.parse").add({}, nested("one"))
    assert len(str(refusal.value)) < 1000


def test_a_file_is_loaded_once_however_its_path_is_spelt_and_a_tenant_may_be_a_number(tmp_path):
    (tmp_path / "c.yaml").write_text("version: 1\nmethods: {a: [{tenant: 42, output: 1}]}")
    sim = Simulation()
    sim.load(tmp_path / "c.yaml")
    sim.load(f"{tmp_path}/./c.yaml")
    assert [entry.tenant for entry in sim.corpus("a")] == ["42"]
