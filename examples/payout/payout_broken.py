"""A payout worker with the usual bug: it retries when it does not know what happened."""

import json
import os
import urllib.request


def pay(rail_url, client_ref, amount_minor):
    body = {"clientRef": client_ref, "amountMinor": amount_minor, "currency": "EUR"}
    request = urllib.request.Request(f"{rail_url}/submit", json.dumps(body).encode())
    for _attempt in range(3):
        try:
            with urllib.request.urlopen(request, timeout=2) as reply:
                return json.load(reply)["railReference"]
        except OSError:
            continue
    raise RuntimeError(f"could not pay {client_ref}")


if __name__ == "__main__":
    print(pay(os.environ["RAILSTUB_URL"], "p-1", 4200))
