"""Which of a client's commands can be forked, and with which libraries."""

import re
import shlex
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

import attrs

from opsim.keeper import Libraries
from opsim.run.life import Life
from opsim.run.processes import Place, Processes

_NEEDS_A_SHELL = re.compile(r"[|&;<>()$`\\*?\[#~\n{!]|^\s*\S*=")


def words_of(script: str) -> list[str]:
    """A plain command is started with no shell, since a shell cannot be forked."""
    try:
        words = [] if _NEEDS_A_SHELL.search(script) else shlex.split(script)
    except ValueError:
        words = []
    return words if words and shutil.which(words[0]) else ["sh", "-c", script]


@attrs.define
class Forks:
    _libraries: dict[tuple[str, ...], Libraries | None] = attrs.field(factory=dict)
    """For each command that has run. None if it must start cold."""
    run_variables: set[str] = attrs.field(factory=set)
    """The names of those that differ from run to run."""

    @property
    def are_possible(self) -> bool:
        return any(self._libraries.values())

    def place(self, argv: Sequence[str], place: Place, life: Life) -> Place:
        if place.seal and tuple(argv) not in self._libraries:
            task = f"learn {_name_of(argv)} {Path(argv[0]).name}"
            return place._replace(env={**place.env, "OPSIM_FORK": task})
        return (
            place._replace(libraries=self._libraries.get(tuple(argv))) if life.may_fork else place
        )

    def learn_from(self, processes: Processes, life: Life) -> None:
        argv = tuple(processes.argv)
        if processes.has_refused_to_fork:
            self._libraries[argv] = None
        if argv in self._libraries:
            return
        life.timekeeper.notes.read()
        noted = life.timekeeper.notes.imports[_name_of(argv)]

        def names(wanted: str) -> tuple[str, ...]:
            return tuple(name for kind, name in noted if kind == wanted)

        modules = tuple((name, noted["library", name]) for name in names("library"))
        variables = *names("variable"), *self.run_variables
        # These patch the standard library, and so must come before what takes names from it.
        may_fork = modules and {"gevent", "eventlet", "time_machine"}.isdisjoint(names("library"))
        self._libraries[argv] = Libraries(modules, names("own"), variables) if may_fork else None


def _name_of(argv: Sequence[str]) -> str:
    return str(zlib.crc32(repr(tuple(argv)).encode(errors="replace")))
