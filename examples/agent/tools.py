"""The operations API as an agent's tools. Each makes one request, and raises ToolError."""

import http.client
import json
import time
import urllib.error
import urllib.request


class ToolError(Exception):
    pass


class Tools:
    def __init__(self, url, tenant):
        self._url = url
        self._tenant = tenant

    def unhealthy_services(self):
        return [s for s in self._call("/services") if s["health"] != "HEALTHY"]

    def file_incident(self, service, key):
        incident = {
            "title": f"{service['name']} is {service['health'].lower()}",
            "severity": "SEV1" if service["health"] == "DOWN" else "SEV2",
            "serviceId": service["serviceId"],
        }
        return self._call("/incidents", incident, {"Idempotency-Key": key})["id"]

    def _call(self, path, body=None, headers=None):
        request = urllib.request.Request(
            f"{self._url}/sim/v1{path}",
            json.dumps(body).encode() if body else None,
            {"X-Tenant-Id": self._tenant, "Content-Type": "application/json", **(headers or {})},
        )
        try:
            with urllib.request.urlopen(request, timeout=2) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            error.close()
            time.sleep(int(error.headers.get("Retry-After", 0)))
            raise ToolError(error) from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ToolError(error) from error


def persist(step, attempts=3):
    """What agent loops do with a tool's error: take the step again."""
    for _ in range(attempts - 1):
        try:
            return step()
        except ToolError:
            continue
    return step()
