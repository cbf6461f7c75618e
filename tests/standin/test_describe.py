"""`opsim describe` shows what is inferred, and opsim.yaml corrects it."""

import json

import pytest
import requests

from opsim.testing import sandbox
from tests.explore.shop import DOCUMENT
from tests.support import run

CORRECTED = """
version: 1
openapi: {document}
operations:
  checkout: {{does: create, collection: /orders}}
  sendMail: {{key: headers.x-once}}
  updateOrder: {{kind: action}}
collections:
  /orders: {{id: ref}}
"""


def described(*arguments, **options):
    done = run("opsim", "describe", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    model = json.loads(done.stdout)
    return {each["name"]: each for each in model["operations"]}, model["collections"]


def test_it_gives_each_operations_kind_key_and_role():
    lines = run("opsim", "describe", DOCUMENT).stdout.splitlines()
    assert (
        "  createOrder  POST /orders: action, key in headers.idempotency-key (the document); "
        "does create in /orders"
    ) in lines
    assert "  /orders: the API chooses the id, which is in the field id" in lines


def test_corrections_show_in_the_model_and_the_stand_in_follows_them(tmp_path):
    (config := tmp_path / "opsim.yaml").write_text(CORRECTED.format(document=DOCUMENT))
    operations, collections = described(cwd=tmp_path)
    assert operations["sendMail"]["keyFields"] == ["headers.x-once"]
    assert (operations["updateOrder"]["kind"], operations["updateOrder"]["kindBasis"]) == (
        "action",
        "declared",
    )
    assert operations["checkout"]["does"] == "create"
    assert {each["path"]: each["id"] for each in collections}["/orders"] == "ref"
    with sandbox(config=config) as box:
        url = box.standin().url
        requests.post(f"{url}/orders", json={"ref": "o-7", "cents": 5}).raise_for_status()
        assert requests.get(f"{url}/orders/o-7").json()["cents"] == 5


@pytest.mark.parametrize(
    ("correction", "cause"),
    [
        ("operations: {sendMial: {kind: read}}", "did you mean 'sendMail'"),
        ("operations: {sendMail: {does: send}}", "operations.sendMail.does"),
        ("collections: {/order: {id: ref}}", "/orders"),
    ],
)
def test_correction_that_fits_nothing_is_refused(tmp_path, correction, cause):
    (tmp_path / "opsim.yaml").write_text(f"version: 1\nopenapi: {DOCUMENT}\n{correction}")
    done = run("opsim", "describe", cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
