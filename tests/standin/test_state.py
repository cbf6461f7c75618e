"""Creating, reading, changing and deleting."""

import re
import uuid

import pytest

from tests.standin.state_documents import (
    BOOLEAN,
    INTEGER,
    LIKE_STRIPE,
    ORDER,
    SHOP,
    TEXT,
    array,
    crud,
    document,
    operation,
    record,
    whole,
)

NEW = {"ref": "o-1", "cents": 4200}


@pytest.fixture
async def shop(start):
    return await start(openapi=SHOP)


async def made(api, path="/orders", value=NEW, **options):
    reply = await api(f"POST {path}", json=value, **options)
    assert reply.status < 300, reply.bytes
    return reply.value


async def test_what_was_created_is_read_back_and_listed(shop):
    assert (await shop("GET /orders")).value == []
    order = await made(shop)
    assert order.items() >= NEW.items()
    assert (await shop(f"GET /orders/{order['id']}")).value == order
    assert (await shop("GET /orders")).value == [order]


async def test_ids_differ_for_equal_creates_and_are_the_same_on_every_run(start):
    first, second = await start(openapi=SHOP), await start(openapi=SHOP)
    await made(second, value={"ref": "another"})
    runs = [[(await made(api))["id"] for _ in range(3)] for api in (first, second)]
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 3


async def test_a_random_idempotency_key_does_not_change_the_id(start):
    apis = [await start(openapi=SHOP) for _ in range(2)]
    orders = [await made(api, value=NEW | {"idempotency_key": str(uuid.uuid4())}) for api in apis]
    assert orders[0] == orders[1]


@pytest.mark.parametrize(
    ("schema", "form"),
    [
        (INTEGER | {"minimum": 10, "maximum": 99}, r"\d\d"),
        (TEXT | {"format": "uuid"}, r"[0-9a-f-]{36}"),
        (TEXT | {"pattern": "^OR[0-9]{6}$"}, r"OR\d{6}"),
        (TEXT | {"maxLength": 4}, r"[^/ ]{1,4}"),
        (TEXT | {"example": "ord_4fT9xQ2mPz81"}, r"ord_\w{12}"),
    ],
)
async def test_an_id_fits_its_schema(start, schema, form):
    api = await start(openapi=document(crud(whole(id=schema, ref=TEXT))))
    orders = [await made(api) for _ in range(20)]
    assert all(re.fullmatch(form, str(order["id"])) for order in orders)
    assert len({order["id"] for order in orders}) == 20
    assert (await api(f"GET /orders/{orders[7]['id']}")).value == orders[7]


async def test_when_the_ids_are_used_up_nothing_is_overwritten(start):
    api = await start(openapi=document(crud(whole(id=INTEGER | {"maximum": 2}, ref=TEXT))))
    orders = [await made(api), await made(api)]
    refused = await api("POST /orders", json=NEW)
    assert (refused.status, "used up" in refused.value["message"]) == (507, True)
    assert (await api("GET /orders")).value == orders


async def test_a_clients_own_id_is_kept_and_a_second_create_overwrites_nothing(start):
    api = await start(openapi=document(crud(ORDER, record(id=TEXT, ref=TEXT))))
    first, second = [await made(api, value={"id": "mine", "ref": ref}) for ref in "ab"]
    assert first["id"] == "mine" != second["id"]
    assert (await api("GET /orders")).value == [first, second]


async def test_an_update_changes_only_what_it_sends_and_can_be_repeated(shop):
    order = await made(shop, value=NEW | {"labels": {"a": "1"}})
    change = {"status": "shipped", "labels": {"b": "2"}}
    expected = order | {"status": "shipped", "labels": {"a": "1", "b": "2"}}
    for _ in range(2):
        assert (await shop(f"PATCH /orders/{order['id']}", json=change)).value == expected
    assert (await shop("GET /orders")).value == [expected]


async def test_a_put_that_wants_the_whole_resource_drops_what_it_leaves_out(start):
    paths = crud(ORDER)
    paths["/orders/{id}"]["put"] = operation(ORDER, record("ref", ref=TEXT, note=TEXT))
    api = await start(openapi=document(paths))
    order = await made(api, value=NEW | {"note": "soon"})
    replaced = (await api(f"PUT /orders/{order['id']}", json={"ref": "o-2"})).value
    assert (replaced["ref"], replaced["cents"], replaced.get("note")) == ("o-2", 4200, None)


async def test_a_json_patch_is_applied(start):
    item = whole(id=TEXT, ref=TEXT, tags=array(TEXT))
    paths = crud(item)
    paths["/orders/{id}"]["patch"] = operation(item, array(record(op=TEXT, path=TEXT)))
    api = await start(openapi=document(paths))
    order = await made(api, value={"ref": "a", "tags": ["x"]})
    steps = [
        {"op": "replace", "path": "/ref", "value": "b"},
        {"op": "add", "path": "/tags/-", "value": "y"},
    ]
    reply = await api(f"PATCH /orders/{order['id']}", json=steps)
    assert reply.value == order | {"ref": "b", "tags": ["x", "y"]}


async def test_what_was_deleted_is_gone_with_all_under_it_until_it_is_restored(shop):
    order = await made(shop)
    path = f"/orders/{order['id']}"
    assert (await shop(f"DELETE {path}")).status == 204
    for line in ("GET {}", "PATCH {}", "DELETE {}", "POST {}/pay", "GET {}/lines"):
        reply = await shop(line.format(path), json={})
        assert reply.status == 404
        assert "was deleted" in reply.value["message"]
    assert (await shop("GET /orders")).value == []
    await shop(f"POST {path}/restore")
    assert (await shop("GET /orders")).value == [order]


async def test_an_id_that_we_never_issued_exists_and_is_not_listed(shop):
    order = (await shop("GET /orders/cus_123")).value
    assert order["id"] == "cus_123"
    await shop("PATCH /orders/cus_123", json={"cents": 7})
    assert (await shop("GET /orders/cus_123")).value == order | {"cents": 7}
    assert (await shop("GET /orders")).value == []


async def test_where_clients_choose_ids_an_absent_one_is_404(shop):
    assert (await shop("GET /files/a")).status == 404
    assert (await shop("DELETE /files/a")).status == 404
    for value in ({"rows": 12, "id": None}, {"columns": 3}, [{"a": 1}, {"b": 2}]):
        await shop("PUT /files/a", json=value)
        assert (await shop("GET /files/a")).value == value
    await shop("DELETE /files/a")
    assert (await shop("GET /files/a")).status == 404
    await shop("PUT /files/a", data=b"\xff\x00")
    assert (await shop("GET /files/a")).bytes == b"\xff\x00"


async def test_a_nested_collection_belongs_to_its_parent(shop):
    line = await made(shop, "/orders/o-1/lines", {"sku": "tea"})
    assert line["order_id"] == "o-1"
    assert (await shop("GET /orders/o-1/lines")).value == [line]
    assert (await shop("GET /orders/o-2/lines")).value == []


async def test_what_is_made_under_a_parent_is_found_at_its_own_path(start):
    task = whole(id=INTEGER, title=TEXT)
    paths = crud(task, path="/tasks")
    api = await start(openapi=document(paths | {"/projects/{p}/tasks": paths["/tasks"]}))
    ours = await made(api, "/projects/7/tasks", {"title": "a"})
    other = await made(api, "/projects/8/tasks", {"title": "b"})
    assert (await api(f"GET /tasks/{ours['id']}")).value == ours
    assert (await api("GET /projects/7/tasks")).value == [ours]
    assert (await api("GET /tasks")).value == [ours, other]


async def test_an_action_answers_with_the_stored_item(shop):
    order = await made(shop)
    assert (await shop(f"POST /orders/{order['id']}/pay")).value == order


@pytest.mark.parametrize(
    ("inward", "outward"), [("team", "team"), ("data", "data"), (None, "result")]
)
async def test_envelopes_are_opened_and_put_back(start, inward, outward):
    team, fields = whole(id=TEXT, name=TEXT), record(name=TEXT)
    reply = whole(**{outward: team}, success=BOOLEAN, errors=array(TEXT))
    takes = whole(**{inward: fields}) if inward else fields
    api = await start(openapi=document(crud(reply, takes, whole(teams=array(team)), path="/teams")))

    def named(name):
        return {inward: {"name": name}} if inward else {"name": name}

    key = (await made(api, "/teams", named("red")))[outward]["id"]
    await api(f"PATCH /teams/{key}", json=named("blue"))
    stored = {"id": key, "name": "blue"}
    assert (await api(f"GET /teams/{key}")).value == {
        outward: stored,
        "success": True,
        "errors": [],
    }
    assert (await api("GET /teams")).value == {"teams": [stored]}


async def test_what_was_sent_takes_the_replys_names_and_types(start):
    item = whole(
        id=TEXT,
        unit_price=TEXT,
        count=INTEGER,
        currency={"enum": ["EUR", "USD"]},
        region=whole(slug=TEXT, open=BOOLEAN),
        lines=array(whole(id=TEXT, sku=TEXT)),
    )
    api = await start(openapi=document(crud(item, {"type": "object"})))
    sent = {
        "unitPrice": 12,
        "Count": "3",
        "currency": "eur",
        "region": "ams",
        "lines": [{"sku": "a"}] * 2,
    }
    order = await made(api, value=sent)
    assert (order["unit_price"], order["count"], order["currency"]) == ("12", 3, "EUR")
    assert order["region"]["slug"] == "ams"
    assert [line["sku"] for line in order["lines"]] == ["a", "a"]
    assert len({line["id"] for line in order["lines"]}) == 2


@pytest.mark.parametrize("totp", [whole(time_step=INTEGER), {"type": "object"}])
async def test_a_dotted_name_is_a_nested_field(start, totp):
    api = await start(openapi=document(crud(whole(id=TEXT, totp=totp), record())))
    assert (await made(api, value={"Totp.TimeStep": 30}))["totp"] == {"time_step": 30}


async def test_chance_never_makes_a_new_resource_an_ended_one(start):
    new = {"status": "open", "active": True, "archived": False, "canceled_at": None, "tier": 2}
    item = whole(
        id=TEXT,
        status={"enum": ["canceled", "failed", "open"]},
        active=BOOLEAN,
        archived=BOOLEAN,
        canceled_at=INTEGER | {"nullable": True},
        tier=INTEGER | {"default": 2},
    )
    api = await start(openapi=document(crud(item)))
    for _ in range(10):
        assert (await made(api)).items() > new.items()


@pytest.mark.parametrize("ended", ["failed", "PAYMENT_FAILED", "autoCancelled"])
async def test_chance_never_gives_a_nested_status_an_ended_value(start, ended):
    attributes = whole(status={"enum": [ended, "avoided"]}, archived=BOOLEAN)
    api = await start(openapi=document(crud(whole(id=TEXT, ref=TEXT, attributes=attributes))))
    for _ in range(10):
        assert (await made(api))["attributes"] == {"status": "avoided", "archived": False}


@pytest.mark.parametrize("id_schema", [TEXT, INTEGER])
async def test_a_field_named_like_the_paths_parameter_does_not_displace_the_id(start, id_schema):
    item = whole(id=id_schema, comment=TEXT)
    parameters = [{"name": "comment", "in": "path", "schema": id_schema}]
    paths = crud(item, path="/comments")
    paths["/comments/{comment}"] = paths.pop("/comments/{id}") | {"parameters": parameters}
    api = await start(openapi=document(paths))
    comments = [await made(api, "/comments", {"comment": "hello"}) for _ in range(2)]
    assert [each["comment"] for each in comments] == ["hello", "hello"]
    assert (await api("GET /comments")).value == comments
    assert (await api(f"GET /comments/{comments[0]['id']}")).value == comments[0]


@pytest.mark.parametrize("id_schema", [TEXT, INTEGER])
async def test_a_field_named_like_the_paths_parameter_finds_the_resource(start, id_schema):
    parameters = [{"name": "domain", "in": "path", "schema": TEXT}]
    paths = crud(whole(id=id_schema, domain=TEXT), path="/domains")
    paths["/domains/{domain}"] = paths.pop("/domains/{id}") | {"parameters": parameters}
    api = await start(openapi=document(paths))
    domain = await made(api, "/domains", {"domain": "example.com"})
    assert (await api("GET /domains/example.com")).value == domain
    assert "example.org" in (await api("GET /domains/example.org")).value.values()


@pytest.mark.parametrize("path", ["/v1/customers", "/v1/customers/c-1"])
async def test_a_form_may_send_a_number_beyond_64_bits(start, path):
    api = await start(openapi=LIKE_STRIPE)
    reply = await api(f"POST {path}", data={"balance": str(10**30)})
    assert (reply.status, reply.value["balance"]) == (200, 10**30)


async def test_a_reply_holds_no_secret_and_nothing_that_its_schema_refuses(start):
    item = record(
        *("id", "cents", "state"),
        id=TEXT,
        cents=INTEGER,
        state={"enum": ["new"], "readOnly": True},
        password=TEXT | {"writeOnly": True},
    )
    api = await start(openapi=document(crud(item, {"type": "object"})))
    order = await made(api, value={"cents": "many", "state": "old", "password": "p", "pin": "1"})
    assert order.keys() == {"id", "cents", "state"}
    assert (type(order["cents"]), order["state"]) == (int, "new")


async def test_a_create_takes_the_branch_of_a_union_that_it_names(start):
    card = whole(id=TEXT, kind={"enum": ["card"]}, last4=TEXT)
    bank = whole(id=TEXT, kind={"enum": ["bank"]}, iban=TEXT, bic=TEXT)
    api = await start(openapi=document(crud({"oneOf": [card, bank]}, {"type": "object"})))
    for sent in ({"kind": "card", "last4": "4242"}, {"kind": "bank", "iban": "X", "bic": "Y"}):
        order = await made(api, value=sent)
        assert order == sent | {"id": order["id"]}


async def test_what_was_sent_is_kept_where_the_branches_of_a_one_of_overlap(start):
    item = {"oneOf": [whole(id=TEXT, ref=TEXT, cents=INTEGER), whole(id=TEXT, ref=TEXT)]}
    api = await start(openapi=document(crud(item, record(ref=TEXT, cents=INTEGER))))
    order = await made(api)
    assert order.items() > NEW.items()
    assert (await api(f"GET /orders/{order['id']}")).value == order


async def test_an_example_gives_the_rest_and_its_links_follow_the_id(start):
    example = {"id": "ord_1", "ref": "x", "state": "queued", "url": "https://a.test/orders/ord_1"}
    paths = {
        path: {method: operation(example=example)}
        for path, method in (("/orders", "post"), ("/orders/{id}", "get"))
    }
    api = await start(openapi=document(paths))
    order = await made(api, value={"ref": "o-1"})
    key = order["id"]
    assert order == {
        "id": key,
        "ref": "o-1",
        "state": "queued",
        "url": f"https://a.test/orders/{key}",
    }
    assert key != "ord_1"
    assert (await api(f"GET /orders/{key}")).value == order


async def test_a_create_without_a_body_says_where_its_resource_is(start):
    paths = crud(ORDER)
    paths["/orders"]["post"] = operation(takes=record(ref=TEXT), status=201)
    api = await start(openapi=document(paths) | {"servers": [{"url": "https://a.test/v1"}]})
    location = (await api("POST /v1/orders", json=NEW)).headers["Location"]
    assert location.startswith(f"{api.url}/v1/orders/")
    assert (await api(f"GET {location.removeprefix(api.url)}")).value["ref"] == "o-1"


async def test_a_form_sets_and_unsets_nested_fields(start):
    api = await start(openapi=LIKE_STRIPE)
    sent = {"name": "A", "balance": "5", "metadata[a]": "1", "metadata[b]": "2"}
    customer = (await api("POST /v1/customers", data=sent)).value
    reply = await api(f"POST /v1/customers/{customer['id']}", data={"name": "", "metadata[a]": ""})
    assert reply.value == customer | {"name": None, "balance": 5, "metadata": {"b": "2"}}


async def test_prefer_comes_before_the_state(shop):
    assert (await shop("POST /orders", json=NEW, headers={"Prefer": "code=500"})).status == 500
    assert (await shop("GET /orders")).value == []
    await shop("DELETE /orders/o-1")
    assert (await shop("GET /orders/o-1", headers={"Prefer": "code=200"})).status == 200


async def test_a_refused_request_changes_nothing(shop):
    assert (await shop("POST /orders", json={"cents": "many"})).status == 400
    deep = b'{"a":' * 300 + b"1" + b"}" * 300
    reply = await shop("POST /orders", data=deep, headers={"Content-Type": "application/json"})
    assert reply.status == 400
    assert (await shop("GET /orders")).value == []


async def test_tenants_are_kept_apart(shop):
    order = await made(shop, headers={"X-Tenant-Id": "a"})
    assert (await shop("GET /orders", headers={"X-Tenant-Id": "a"})).value == [order]
    assert (await shop("GET /orders", headers={"X-Tenant-Id": "b"})).value == []


async def test_what_is_no_collection_is_answered_by_the_document(shop):
    assert (await shop("GET /health")).value == {"up": True}


@pytest.mark.parametrize(
    "reply",
    [TEXT, array(INTEGER), array(ORDER) | {"minItems": 2}, record() | {"minProperties": 1}],
)
async def test_a_parameter_at_the_end_of_a_path_does_not_always_name_an_item(start, reply):
    paths = document({"/rates/{id}": {"get": operation(reply)}})
    apis = [await start(openapi=paths, state=state) for state in (True, False)]
    assert len({(await api("GET /rates/eur")).bytes for api in apis}) == 1


@pytest.mark.parametrize("state", [True, False])
async def test_a_reply_override_keeps_the_other_fields_of_a_nested_object(start, state):
    limits = whole(left=INTEGER, most=INTEGER)
    paths = document({"/quota": {"get": operation(whole(limits=limits))}})
    override = {"GET /quota": {"reply": {"limits": {"left": 0}}}}
    api = await start(openapi=paths, state=state, operations=override)
    given = (await api("GET /quota")).value["limits"]
    assert (given["left"], "most" in given) == (0, True)


async def test_a_read_restores_nothing(start):
    api = await start(
        openapi=document(crud(ORDER) | {"/orders/{id}/restore": {"get": operation(ORDER)}})
    )
    path = f"/orders/{(await made(api))['id']}"
    await api(f"DELETE {path}")
    assert [(await api(f"GET {each}")).status for each in (f"{path}/restore", path)] == [404, 404]
