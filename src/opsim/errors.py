"""What goes wrong in setting up, and telling the user."""

import sys


class SetupError(Exception):
    """Something that opsim needs cannot be had: a port, a database, a file.

    The message is for a person, and the command line prints it with no traceback.
    """


class ExploreError(SetupError):
    """The client could not be explored, so there is no verdict on it."""

    def __init__(self, reason: str, settle: str) -> None:
        super().__init__(reason, settle)
        self.reason = reason
        self.settle = settle
        """What the user should do to get a verdict."""

    def __str__(self) -> str:
        return f"{self.reason}\n{self.settle}"


def say(message: str) -> None:
    """Tell the person who started the process. Standard output is for results and the log."""
    print(message, file=sys.stderr, flush=True)
