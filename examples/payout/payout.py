"""A payout worker for a rail that pays every request it gets, even a repeated one.

It retries only when it knows that nothing was paid. Anything else is left for a reconciliation
against the rail's statement.
"""

import json
import os
import time
import urllib.error
import urllib.request


class PayoutRefused(Exception):
    """Nothing was paid."""


class PayoutInDoubt(Exception):
    """The money may have moved. Read the statement before you send it again."""


def pay(rail_url, client_ref, amount_minor):
    body = {"clientRef": client_ref, "amountMinor": amount_minor, "currency": "EUR"}
    request = urllib.request.Request(f"{rail_url}/submit", json.dumps(body).encode())
    for _attempt in range(3):
        try:
            with urllib.request.urlopen(request, timeout=2) as reply:
                return json.load(reply)["railReference"]
        except urllib.error.HTTPError as error:
            error.close()
            if error.code >= 500:
                raise PayoutInDoubt(client_ref) from error
            if error.code != 429:
                raise PayoutRefused(client_ref) from error
            time.sleep(int(error.headers["Retry-After"]))
        except Exception as error:
            raise PayoutInDoubt(client_ref) from error
    raise PayoutRefused(client_ref)


if __name__ == "__main__":
    print(pay(os.environ["RAILSTUB_URL"], "p-1", 4200))
