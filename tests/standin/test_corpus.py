import json
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsim.documents import DocumentError
from opsim.errors import SetupError
from opsim.standin import Standin
from opsim.standin.routes import Routes
from tests.support import ROOT

PARCELS = ROOT / "examples/standin/parcels.yaml"


def corpus(methods):
    return {"version": 1, "methods": methods}


def entry(body, /, **input):
    return {"input": input, "output": {"body": body}}


async def test_the_entry_that_says_most_about_a_request_answers_it(start):
    entries = [
        entry(["page 2"], query={"page": 2}),
        entry(["gold"], query={"page": 2}, headers={"X-Plan": "gold"}),
        entry(["nine"], path="/shops/9"),
        entry(["any"]),
    ]
    standin = await start(corpus=corpus({"get /shops/{id}": entries}))
    assert (await standin("GET /shops/1?page=2&size=5")).value == ["page 2"]
    assert (await standin("GET /shops/1?page=2", headers={"x-plan": "gold"})).value == ["gold"]
    assert (await standin("GET /shops/9")).value == ["nine"]
    assert (await standin("GET /shops/1?page=3")).value == ["any"]
    assert {entry.operation for entry in standin.rig.journal} == {"GET /shops/{id}"}


@pytest.mark.parametrize("given", [{"items[0][id]": "a"}, {"a.b": {"c": 1}}, {"ids": [{"n": 1}]}])
async def test_an_entry_is_compared_in_its_own_fields_whatever_their_names(start, given):
    standin = await start(corpus=corpus({"POST /": [entry(1, body=given)]}))
    assert (await standin("POST /", json=given | {"more": 1})).value == 1
    assert (await standin("POST /", json=dict.fromkeys(given, "other"))).status == 404


async def test_a_miss_names_the_nearest_operations_and_entries(start):
    standin = await start(
        corpus=corpus({"POST /quotes": [entry(1, body={"to": {"city": "Lyon"}})]})
    )
    assert (await standin("POST /quotes", json={"to": {"city": "Lyon", "zip": 1}})).value == 1
    other = await standin("POST /quotes", json={"to": {"city": "Oslo"}})
    assert (other.status, other.value["code"]) == (404, "not_found")
    assert "differs in body.to.city" in other.value["message"]
    assert "operations: POST /quotes" in (await standin("POST /quote")).value["message"]
    assert [bool(entry.effect) for entry in standin.rig.journal] == [True, False, False]


@pytest.mark.parametrize(
    ("strategy", "answers"),
    [
        ({"name": "sequential", "atEnd": "wrap"}, [1, 2, 1]),
        ({"name": "key-lookup", "fields": ["query.q"]}, [2, 2, 2]),
        ({"name": "recorded-replay", "fields": ["query.q"]}, [2, 404, 404]),
        ({"name": "nearest-match", "fields": [{"path": "query.q", "by": "substring"}]}, [1, 1, 1]),
    ],
)
async def test_the_files_strategy_picks(start, strategy, answers):
    entries = [entry(1, query={"q": "abc"}), entry(2, query={"q": "b"})]
    standin = await start(corpus=corpus({"GET /": {"strategy": strategy, "entries": entries}}))
    replies = [await standin("GET /?q=b") for _ in answers]
    assert [reply.value if reply.ok else reply.status for reply in replies] == answers


async def test_each_app_and_each_tenant_has_its_own_cursor(start, tmp_path):
    methods = {"GET /": {"strategy": "sequential", "entries": [entry(1), entry(2)]}}
    (file := tmp_path / "c.json").write_text(json.dumps(corpus(methods)))
    shared = Standin(corpus=file)
    one, other = await start(shared), await start(shared)
    replies = [
        await one("GET /"),
        await other("GET /"),
        await one("GET /", headers={"X-Tenant-Id": "acme"}),
        await one("GET /"),
    ]
    assert [reply.value for reply in replies] == [1, 1, 1, 2]


async def test_the_corpus_comes_first_then_the_upstream_then_the_document(start, real):
    methods = corpus({"getParcel": [entry("mine", path="/parcels/1")]})
    with_document = await start(corpus=methods, openapi=PARCELS)
    with_all = await start(corpus=methods, openapi=PARCELS, upstream=real.url)
    assert (await with_all("GET /v1/parcels/1")).bytes == b"mine"
    assert (await with_all("GET /v1/parcels/2")).value == {"n": 1}
    assert (await with_document("GET /v1/parcels/2")).value["city"] == "Lyon"


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"getParcl": [entry(1)]}, "getParcel"),
        ({"GET /?a=1": [entry(1)]}, "input.query"),
        ({"GET /": [entry(1, path="/?a=1")]}, "entry 1: input.path"),
        ({"GET /": [entry(1, qurey={})]}, "no 'qurey'"),
        ({"GET /": [{"output": {"id": 1}}]}, "id"),
        ({"GET /": [{"output": {"status": 99}}]}, "200 to 999"),
        ({"GET /": [{"output": {"headers": {"A": "b\r\nC: d"}}}]}, "header 'A'"),
        ({"GET /": [{"error": "TimeoutError"}]}, "fault rule"),
        (
            {
                "GET /": {
                    "strategy": {"name": "key-lookup", "fields": "query.a"},
                    "entries": [entry(1)],
                }
            },
            "query.a",
        ),
    ],
)
async def test_an_entry_that_could_never_answer_is_refused(start, methods, cause):
    with pytest.raises(DocumentError, match=cause):
        await start(corpus=corpus(methods), openapi=PARCELS)


def test_a_misspelt_read_is_refused():
    with pytest.raises(SetupError, match="did you mean 'createParcel'"):
        Standin(openapi=PARCELS, read=["createParcle"])


@given(st.text(min_size=1), st.text("ab.", min_size=1))
def test_a_template_gives_back_its_values(first, second):
    routes = Routes()
    routes.add("GET", "/x/{first}/v{second}.json", "found")
    encoded = "/x/"
    encoded += "".join(f"%{byte:02x}" for byte in first.encode())
    [(target, values)] = routes.find("GET", f"{encoded}/v{second}.json")
    assert (target, *map(unquote, values)) == ("found", first, second)


async def test_read_that_is_asked_again_sees_what_was_written_meanwhile(start):
    standin = await start(openapi=Path(__file__).parent.parent / "explore/shop.yaml")
    sizes = []
    for line in "GET /orders", "GET /orders", "POST /orders", "GET /orders":
        reply = await standin(line, **({"json": {}} if "POST" in line else {}))
        sizes += [len(reply.value["data"])] if "GET" in line else []
    assert sizes == [0, 0, 1]
