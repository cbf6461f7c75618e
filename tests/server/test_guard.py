import re
from unittest import mock

import pytest
import requests
from aiohttp.test_utils import make_mocked_request

from opsim.server.guard import check_access
from opsim.wire.http import RefusalError
from tests.support import ACME, Served

OUTAGE = "/sim/admin/faults/outage"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
    ids=str,
)
def test_page_of_another_origin_or_host_name_is_refused(simulator, headers):
    assert simulator.post(OUTAGE, headers=headers).status_code == 403
    assert simulator.get("/sim/admin/journal", headers=headers).status_code == 403
    assert simulator.get("/sim/v1/services", headers=ACME | headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost:1", "127.0.0.1:1", "[::1]:1", "LOCALHOST"])
def test_own_page_is_answered(simulator, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert simulator.post(OUTAGE, headers=headers).status_code == 200


def test_caller_from_another_machine_needs_the_token():
    transport = mock.Mock(get_extra_info={"peername": ("192.0.2.1", 1)}.get)
    headers = {"Host": "localhost", "Authorization": "Bearer s3cret"}
    request = make_mocked_request("POST", OUTAGE, headers, transport=transport)
    with pytest.raises(RefusalError, match="only callers on loopback"):
        check_access(request, None)
    check_access(request, "s3cret")


def test_token_is_needed_on_loopback_too_and_admin_port_moves_the_api():
    with Served("--admin-port", 0, env={"SIM_ADMIN_TOKEN": "s3cret"}) as served:
        admin = re.search(r"(http://\S+)/sim/admin/", served.stderr)[1]
        good = {"Authorization": "Bearer s3cret", "Host": "anywhere.example"}
        for wrong in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Bearer é"}):
            assert requests.post(admin + OUTAGE, headers=wrong).status_code == 401
        assert served.post(OUTAGE, headers=good).status_code == 404
        assert requests.get(f"{admin}/sim/v1/services", headers=ACME).status_code == 404
        assert requests.post(admin + OUTAGE, headers=good).status_code == 200
        assert served.create().status_code == 503
        assert "s3cret" not in served.stderr + str(served.lines())
