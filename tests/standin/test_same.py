"""A misspelt `same` would compare every field, and so hide a duplicate."""

import json

import pytest
import requests

from opsim.errors import SetupError
from opsim.standin import Standin

LINE = {"properties": {"sku": {}}}
BODY = {
    "allOf": [{"$ref": "#/components/schemas/Refund"}],
    "properties": {"lines": {"items": LINE}, "first": LINE, "metadata": {"type": "object"}},
}
REFUND = {
    "operationId": "refund",
    "parameters": [{"name": "shop", "in": "query"}],
    "requestBody": {"content": {"application/json": {"schema": BODY}}},
    "responses": {"204": {"description": "Done"}},
}
DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Pay", "version": "1"},
    "paths": {"/refunds": {"post": REFUND}},
    "components": {"schemas": {"Refund": {"properties": {"charge": {}}}}},
}
SENT = {"charge": "ch_1", "lines": [{"sku": 1}], "first": {"sku": 1}, "metadata": {"order": 1}}


@pytest.fixture(params=["openapi", "corpus"])
def with_same(request, tmp_path, opsim_sandbox):
    (file := tmp_path / "pay.json").write_text(json.dumps(DOCUMENT))
    if request.param == "corpus":
        real, file = opsim_sandbox.standin(openapi=file), tmp_path / "recorded.yaml"
        recorder = opsim_sandbox.standin(upstream=real.url, capture=file)
        requests.post(f"{recorder.url}/refunds?shop=1", json=SENT).raise_for_status()
    return lambda *same: Standin(**{request.param: file}, operations={"*efund*": {"same": same}})


def test_field_that_a_request_can_have_is_taken(with_same):
    fields = "body", "body.charge", "body.lines", "body.lines[0].sku", "body.metadata.order"
    fields += "path", "query.shop", "headers.User-Agent"
    ((_, taken),) = with_same(*fields).declarations.each("same")
    assert len(taken) == len(fields)


@pytest.mark.parametrize(
    ("field", "advice"),
    [
        ("body.chrge", "'body.charge'"),
        ("body.first.sk", "'body.first.sku'"),
        ("body.lines.sku", r"'body.lines\[0\]"),
        ("query.shp", "'query.shop'"),
        ("path.id", "write path"),
    ],
)
def test_field_that_no_request_has_is_refused(with_same, field, advice):
    with pytest.raises(SetupError, match=advice):
        with_same("body.charge", field)
