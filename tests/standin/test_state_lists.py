"""Filters and pages, and real SDKs that use them."""

import asyncio

import pytest
import stripe
import twilio.rest
from twilio.base.exceptions import TwilioRestException

from tests.standin.state_documents import (
    BOOLEAN,
    INTEGER,
    LIKE_STRIPE,
    LIKE_TWILIO,
    TEXT,
    array,
    crud,
    document,
    nullable,
    operation,
    record,
    whole,
)

ITEM = whole(id=TEXT, ref=TEXT)
URL = TEXT | {"format": "uri"}


@pytest.mark.parametrize(
    ("query", "refs"),
    [
        ("ref=a", "a"),
        ("ref=A", ""),
        ("ref=a&ref=c", "ac"),
        ("ref=a,b&cents=2", "b"),
        ("IsPaid=true", "ac"),
        ("filter[ref]=b", "b"),
        ("labels[n]=3", "c"),
        ("customer_id=c-2", "b"),
        ("tags=t1", "a"),
        ("q=c-3", "c"),
        ("q=ref:'b'", "b"),
        ("ref=all&sort=ref&colour=red&cents[gte]=9", "abc"),
    ],
)
async def test_a_query_that_names_a_field_filters(start, query, refs):
    item = whole(
        id=TEXT,
        ref=TEXT,
        cents=INTEGER,
        is_paid=BOOLEAN,
        labels={"type": "object"},
        customer=whole(id=TEXT),
        tags=array(TEXT),
    )
    api = await start(openapi=document(crud(item)))
    for n, ref in enumerate("abc", 1):
        parts = {"labels": {"n": str(n)}, "customer": {"id": f"c-{n}"}, "tags": [f"t{n}"]}
        await api("POST /orders", json={"ref": ref, "cents": n, "is_paid": n != 2} | parts)
    assert "".join(each["ref"] for each in (await api(f"GET /orders?{query}")).value) == refs


async def test_a_filter_can_name_what_was_sent_and_is_not_shown(start):
    api = await start(openapi=document(crud(ITEM, record(ref=TEXT, owner=TEXT), owner=TEXT)))
    order = (await api("POST /orders", json={"ref": "a", "owner": "me"})).value
    assert order.keys() == {"id", "ref"}
    assert (await api("GET /orders?owner=me")).value == [order]
    assert (await api("GET /orders?owner=you")).value == []


async def test_example_items_are_listed_and_can_be_read_changed_and_deleted(start):
    one, two = example = [{"id": "1", "ref": "a"}, {"id": "2", "ref": "b"}]
    api = await start(openapi=document(crud(ITEM, example=example)))
    new = (await api("POST /orders", json={"ref": "c"})).value
    assert (await api("GET /orders")).value == [one, two, new]
    assert (await api("GET /orders?ref=b")).value == [two]
    assert (await api("GET /orders/2")).value == two
    await api("PATCH /orders/1", json={"ref": "z"})
    await api("DELETE /orders/2")
    assert (await api("GET /orders")).value == [one | {"ref": "z"}, new]


async def test_a_list_of_names_holds_the_ones_that_were_put(start):
    paths = {
        "/tags": {"get": operation(array(TEXT))},
        "/tags/{tag}": {"put": operation(status=204)},
    }
    api = await start(openapi=document(paths))
    await api("PUT /tags/red")
    assert (await api("GET /tags")).value == ["red"]


def by_link(find):
    return lambda reply, _: find(reply) and str(find(reply)).partition("/orders?")[2]


PAGERS = {
    "a cursor": (
        {"next_cursor": nullable(TEXT)},
        {"cursor": TEXT},
        lambda reply, _: (cursor := reply.value["next_cursor"]) and f"cursor={cursor}",
    ),
    "a cursor that cannot be null": (
        {"meta": whole(nextPageToken=TEXT)},
        {"pageToken": TEXT},
        lambda reply, _: (token := reply.value["meta"]["nextPageToken"]) and f"pageToken={token}",
    ),
    "the last id": (
        {"has_more": BOOLEAN},
        {"starting_after": TEXT},
        lambda reply, seen: reply.value["has_more"] and f"starting_after={seen[-1]['id']}",
    ),
    "numbers, until a page is empty": (
        {},
        {"page": INTEGER},
        lambda reply, seen: reply.value["data"] and f"page={(len(seen) + 1) // 2 + 1}",
    ),
    "an offset, up to the total": (
        {"total": INTEGER},
        {"offset": INTEGER},
        lambda reply, seen: len(seen) < reply.value["total"] and f"offset={len(seen)}",
    ),
    "a link": ({"next": nullable(URL)}, {"page": INTEGER}, by_link(lambda r: r.value["next"])),
    "a link that the document does not explain": (
        {"_links": record(self=whole(href=URL), next=whole(href=URL))},
        {},
        by_link(lambda reply: reply.value["_links"].get("next", {}).get("href")),
    ),
    "the Link header": (
        {},
        {"page": INTEGER},
        by_link(lambda r: r.links.get("next", {}).get("url")),
    ),
}


@pytest.mark.parametrize("style", PAGERS)
async def test_a_client_that_pages_sees_each_item_once_and_stays_with_us(start, style):
    trimmings, parameters, following = PAGERS[style]
    page = whole(data=array(ITEM), **trimmings)
    api = await start(openapi=document(crud(ITEM, None, page, limit=INTEGER, **parameters)))
    orders = [(await api("POST /orders", json={"ref": str(n)})).value for n in range(5)]
    seen, query = [], "limit=2"
    for _ in range(4):
        reply = await api(f"GET /orders?{query}" + "&limit=2" * ("limit" not in query))
        assert len(reply.value["data"]) <= 2
        assert reply.bytes.count(b"://") == reply.bytes.count(api.url.encode())
        seen += reply.value["data"]
        if not (query := following(reply, seen)):
            break
    assert (seen, bool(query)) == (orders, False)


@pytest.mark.parametrize("position", [{"page": INTEGER}, {"offset": INTEGER}, {"cursor": TEXT}])
async def test_the_first_and_last_links_lead_to_those_pages(start, position):
    page = whole(data=array(ITEM), links=whole(first=URL, last=URL))
    api = await start(openapi=document(crud(ITEM, None, page, limit=INTEGER, **position)))
    for ref in "abcde":
        await api("POST /orders", json={"ref": ref})
    reply = await api("GET /orders?limit=2")
    for link, refs in (("last", "e"), ("first", "ab")):
        reply = await api("GET " + reply.value["links"][link].removeprefix(api.url))
        assert "".join(each["ref"] for each in reply.value["data"]) == refs


async def test_a_credential_in_the_query_is_no_filter(start):
    scheme = {"type": "apiKey", "in": "query", "name": "key"}
    value = document(crud(whole(id=TEXT, key=TEXT))) | {"x-scheme": scheme}
    value["components"]["securitySchemes"] = {"key": {"$ref": "#/x-scheme"}}
    api = await start(openapi=value)
    order = (await api("POST /orders?key=secret", json={})).value
    assert order["key"] != "secret"
    assert (await api("GET /orders?key=secret")).value == [order]


async def test_a_time_is_not_taken_for_a_cursor(start):
    api = await start(openapi=document(crud(ITEM, after=TEXT)))
    order = (await api("POST /orders", json={})).value
    assert (await api("GET /orders?after=2026-01-01")).value == [order]
    assert (await api("GET /orders?after=nonsense")).value == []


async def test_a_list_that_nothing_adds_to_comes_to_an_end(start):
    example = {"data": [{"id": "1", "ref": "a"}], "has_more": True, "next": "https://a.test/2"}
    api = await start(
        openapi=document({"/events": {"get": operation(example=example, page=INTEGER)}})
    )
    assert (await api("GET /events")).value == {
        "data": example["data"],
        "has_more": False,
        "next": None,
    }
    assert (await api("GET /events?page=2")).value["data"] == []


async def test_stripes_sdk_creates_reads_finds_updates_and_deletes(start):
    api = await start(openapi=LIKE_STRIPE)

    def use():
        customers = stripe.StripeClient("sk_test_1", base_addresses={"api": api.url}).v1.customers
        others = [customers.create({"email": "b@example.com"}).id for _ in range(4)]
        made = customers.create({"email": "a@example.com", "metadata": {"order": "7"}})
        assert customers.retrieve(made.id).metadata["order"] == "7"
        assert [c.id for c in customers.list({"email": "a@example.com"})] == [made.id]
        assert [c.id for c in customers.search({"query": "metadata['order']:'7'"})] == [made.id]
        found = customers.search({"query": "email:'b@example.com'", "limit": 3})
        assert [c.id for c in found.auto_paging_iter()] == others
        backwards = customers.list({"limit": 3, "ending_before": made.id})
        assert [c.id for c in backwards.auto_paging_iter()] == others[::-1]
        assert customers.update(made.id, {"name": "A"}).email == "a@example.com"
        deleted = [
            customers.delete(c.id).id for c in customers.list({"limit": 2}).auto_paging_iter()
        ]
        assert deleted == [*others, made.id]
        with pytest.raises(stripe.StripeError) as refusal:
            customers.retrieve(made.id)
        assert refusal.value.http_status == 404

    await asyncio.to_thread(use)


async def test_twilios_sdk_creates_reads_pages_updates_and_deletes(start):
    api = await start(openapi=LIKE_TWILIO)

    def use():
        client = twilio.rest.Client("AC" + "0" * 32, "token")
        client.verify.base_url = api.url
        services = client.verify.v2.services
        made = [services.create(friendly_name=name, code_length=6) for name in "abc"]
        assert [each.friendly_name for each in services.list(page_size=2)] == list("abc")
        service = services(made[0].sid)
        service.update(lookup_enabled=True)
        read = service.fetch()
        assert (read.friendly_name, read.code_length, read.lookup_enabled) == ("a", 6, True)
        assert service.delete()
        with pytest.raises(TwilioRestException) as refusal:
            service.fetch()
        assert refusal.value.status == 404

    await asyncio.to_thread(use)
