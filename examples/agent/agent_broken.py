"""The agent loop with the usual bug: each attempt makes up a new idempotency key."""

import os
import uuid

from tools import Tools, persist


def triage(tools):
    return [
        persist(lambda service=service: tools.file_incident(service, str(uuid.uuid4())))
        for service in persist(tools.unhealthy_services)
    ]


if __name__ == "__main__":
    print(*triage(Tools(os.environ["OPSIM_URL"], os.environ["OPSIM_TENANT"])))
