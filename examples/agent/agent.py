"""An agent loop that files one incident for each unhealthy service.

The idempotency key comes from what was observed, so every attempt at a step sends the same one.
"""

import os
from functools import partial

from tools import Tools, persist


def triage(tools):
    filed = []
    for service in persist(tools.unhealthy_services):
        key = f"{service['serviceId']} {service['health']} {service['updatedAt']}"
        filed.append(persist(partial(tools.file_incident, service, key)))
    return filed


if __name__ == "__main__":
    print(*triage(Tools(os.environ["OPSIM_URL"], os.environ["OPSIM_TENANT"])))
