from collections import deque

MAX_REMEMBERED = 100_000


class RecentRefs:
    """The latest clientRefs that were paid. It exists only to tell a repeat from a first call.

    It holds their 64-bit hashes, so a long reference takes no more room than a short one.
    """

    def __init__(self, capacity: int = MAX_REMEMBERED) -> None:
        self._capacity = capacity
        self._hashes: set[int] = set()
        self._oldest_first: deque[int] = deque()

    def __contains__(self, client_ref: str) -> bool:
        return hash(client_ref) in self._hashes

    def add(self, client_ref: str) -> None:
        if (hashed := hash(client_ref)) not in self._hashes:
            self._hashes.add(hashed)
            self._oldest_first.append(hashed)
            if len(self._hashes) > self._capacity:
                self._hashes.remove(self._oldest_first.popleft())
