import asyncio
import json
import subprocess
import sys

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from yarl import URL

from opsim.agents.calls import Caller
from opsim.agents.requests import request_for
from opsim.agents.tools import operations_api, tools_of
from opsim.model import Declarations
from opsim.standin import Standin
from tests.agents.support import SHOP
from tests.cli.support import invoke

TOOLS = {tool.name: tool for tool in tools_of(operations_api(), Declarations())}
INCIDENT = {"title": "Down", "severity": "SEV1", "serviceId": "payment-gateway"}
KEYED = INCIDENT | {"idempotencyKey": "k-1"}
AWKWARD = """
openapi: 3.0.3
paths:
  /{a}/{b}/{c}:
    post: {responses: {204: {description: Done}}}
  /trees/{name}:
    put:
      operationId: trees/put
      parameters:
        - {name: name, in: path, schema: {type: string}}
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: x-tenant-id, in: header, schema: {type: string}}
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Tree"}}}}
      responses: {204: {description: Done}}
  /forms:
    post:
      operationId: form
      requestBody:
        content:
          application/x-www-form-urlencoded: &form
            schema:
              required: [live, tree]
              properties: {live: {type: boolean}, tree: {$ref: "#/components/schemas/Tree"}}
      responses: {204: {description: Done}}
  /uploads:
    post:
      operationId: upload
      requestBody: {content: {multipart/form-data: *form}}
      responses: {204: {description: Done}}
  /lists/{n}:
    get:
      operationId: bare
      requestBody:
        content: {application/json: {schema: {properties: {}, additionalProperties: false}}}
      responses: {204: {description: Done}}
    post:
      operationId: lists
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {plain: {type: array}, deep: {type: array}}}
            encoding: {deep: {style: deepObject, explode: true}}
      responses: {204: {description: Done}}
components:
  schemas:
    Tree:
      type: object
      required: [id, name]
      properties:
        id: {type: string, readOnly: true}
        name: {type: string, nullable: true, description: What it is called}
        children: {type: array, items: {$ref: "#/components/schemas/Tree"}}
"""


def connect(box, name):
    return Client(
        StdioServerParameters(**json.loads(box.mcp_config.read_text())["mcpServers"][name])
    )


def caller(url, timeout_s=10):
    return Caller(url=URL(url), tenant="acme", timeout_s=timeout_s)


@pytest.fixture
def awkward(opsim_sandbox, tmp_path):
    (tmp_path / "api.yaml").write_text(AWKWARD)
    standin = Standin(openapi=tmp_path / "api.yaml", state=False)
    return caller(opsim_sandbox.standin(standin).url), {
        t.name: t for t in tools_of(standin, Declarations())
    }


async def test_official_client_lists_the_tools_and_retries_a_lost_write(opsim_sandbox):
    opsim_sandbox.faults.add("drop", phase="after", on="incidents.create", times=1)

    async with connect(opsim_sandbox, "opsim") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        lost, again = [await client.call_tool("incidents_create", KEYED) for _ in range(2)]
        misnamed = await client.call_tool("incident_create", KEYED)

    writes = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
    assert writes == {"incidents_create", "incidents_add_note", "incidents_set_status"}
    assert writes == {
        n for n, t in tools.items() if "idempotencyKey" in t.input_schema["properties"]
    }
    assert set(tools["incidents_create"].input_schema["required"]) == KEYED.keys()
    assert "tenant" not in json.dumps([tool.input_schema for tool in tools.values()]).lower()
    assert (lost.is_error, again.is_error, misnamed.is_error) == (True, False, True)
    assert json.loads(again.content[0].text)["title"] == "Down"
    opsim_sandbox.verify.method("incidents.create").for_tenant("acme").was_called(2)
    opsim_sandbox.verify.method("incidents.create").took_effect(1)


async def test_standin_gets_a_server_with_its_declared_keys_and_reads(opsim_sandbox):
    opsim_sandbox.standin("shop", openapi=SHOP, key=["sendMail=headers.x-once"], read=["token"])

    async with connect(opsim_sandbox, "shop") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        for _ in range(2):
            await client.call_tool("sendMail", {"idempotencyKey": "m"})
            await client.call_tool("createCharge", {"idempotencyKey": "c", "cents": 5})

    assert tools["token"].annotations.read_only_hint
    assert tools["createCharge"].input_schema["properties"].keys() == {"cents", "idempotencyKey"}
    assert "idempotencyKey" not in tools["checkout"].input_schema["properties"]
    for operation in ("shop:sendMail", "shop:createCharge"):
        opsim_sandbox.verify.method(operation).was_called(2)
        opsim_sandbox.verify.method(operation).took_effect(1)


@pytest.mark.parametrize(
    ("harmless", "landing"),
    [
        *((f, f) for f in ("drop", "rst", "hang", "error", "throttle", "malformed", "soft-error")),
        ("drop", "truncate"),
    ],
)
async def test_fault_is_one_call_and_an_error_that_hides_the_write(
    opsim_sandbox, harmless, landing
):
    patience_s, told = 0.5 if landing == "hang" else 10, []
    for fault, phase in ((harmless, "before"), (landing, "after")):
        opsim_sandbox.faults.add(fault, phase=phase, times=1)
        result = await caller(opsim_sandbox.ops.url, patience_s).call(
            TOOLS["incidents_create"], KEYED
        )
        assert result.is_error
        told.append(result.texts[0].partition("correlationId")[0])

    assert told[0] == told[1]
    opsim_sandbox.verify.method("*").was_called(2)
    opsim_sandbox.verify.method("*").took_effect(1)


async def test_dropped_read_is_not_sent_again(opsim_sandbox):
    opsim_sandbox.faults.add("drop", times=1)

    assert (await caller(opsim_sandbox.ops.url).call(TOOLS["services_list"], {})).is_error
    opsim_sandbox.verify.method("*").was_called(1)


async def test_page_says_how_to_get_the_next(opsim_sandbox):
    incidents = [INCIDENT | {"id": f"inc-{n}"} for n in range(3)]
    opsim_sandbox.ops.load("acme", {"services": ["payment-gateway"], "incidents": incidents})
    call, tool = caller(opsim_sandbox.ops.url).call, TOOLS["incidents_list"]

    _, more = (await call(tool, {"limit": 2})).texts
    (last,) = (await call(tool, {"limit": 2} | json.loads(more[more.index("{") :]))).texts

    assert [incident["id"] for incident in json.loads(last)] == ["inc-0"]


@pytest.mark.parametrize(
    "more", [{"X-Tenant-Id": "globex"}, {"idempotencyKey": "k\r\nX-Tenant-Id: globex"}]
)
async def test_no_argument_chooses_the_tenant(opsim_sandbox, more):
    result = await caller(opsim_sandbox.ops.url).call(TOOLS["incidents_create"], KEYED | more)

    assert result.is_error
    opsim_sandbox.verify.method("*").was_never_called()


@given(st.text(min_size=1).filter(lambda text: text not in (".", "..")) | st.just("../../admin"))
async def test_any_text_in_a_path_stays_one_segment(text):
    request = await request_for(TOOLS["incidents_get"], {"incidentId": text})

    assert URL(request.target, encoded=True).parts == ("/", "sim", "v1", "incidents", text)


@pytest.mark.parametrize("path", [("sim", "admin", "reset"), ("a", "..", "b"), ("a", "", "b")])
async def test_path_of_only_parameters_cannot_leave_the_api(awkward, path):
    server, tools = awkward

    result = await server.call(tools["POST_a_b_c"], dict(zip("abc", path, strict=True)))

    assert result.texts[0].startswith("Nothing was sent")


async def test_arguments_that_fit_a_tool_fit_its_api(awkward):
    server, tools = awkward
    tree = {"name": "oak", "children": [{"name": "twig"}]}
    calls = {
        "trees_put": {"name": "a b", "tags": [1, 2], "body": tree | {"name": None}},
        "form": {"live": True, "tree": tree},
        "upload": {"live": True, "tree": tree},
    }

    for name, arguments in calls.items():
        jsonschema_rs.validate(tools[name].input_schema, arguments)
        assert (await server.call(tools[name], arguments)).texts == ["HTTP 204 No Content"]
    assert tools["trees_put"].arguments.keys() == calls["trees_put"].keys()
    assert "What it is called" in json.dumps(tools["form"].input_schema)


async def test_request_is_spelt_as_the_document_says(awkward):
    _, tools = awkward

    request = await request_for(tools["lists"], {"n": 7.0, "plain": ["a", 1.5], "deep": ["c"]})

    assert (request.target, request.body) == ("/lists/7", b"plain=a&plain=1.5&deep%5B0%5D=c")
    assert tools["bare"].arguments.keys() == {"n"}


async def test_calls_side_by_side_do_not_wait_for_each_other(opsim_sandbox):
    call, gate = caller(opsim_sandbox.ops.url).call, opsim_sandbox.faults.hold("*", times=40)

    calls = asyncio.gather(*(call(TOOLS["services_list"], {}) for _ in range(40)))
    await gate.wait(count=40)
    gate.release()

    assert not any(result.is_error for result in await calls)


def test_every_tool_of_the_operations_api_is_described():
    for tool in TOOLS.values():
        assert "\n\n" in tool.description
        assert all(each["description"] for each in tool.input_schema["properties"].values())


def test_server_without_an_address_says_where_to_get_one(monkeypatch):
    monkeypatch.delenv("OPSIM_URL", raising=False)

    done = invoke("mcp")

    assert done.exit_code == 2
    assert "OPSIM_MCP_CONFIG" in done.stderr


def test_server_without_the_extra_says_how_to_install_it():
    script = "import sys; sys.modules['mcp'] = None; from opsim.cli import main; main(['mcp'])"

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 2
    assert "pip install '.[mcp]'" in done.stderr
