"""Loading a program's libraries once, and forking each run from there.

A cold run notes what it has imported. Another start of the same command then imports the libraries
among that, and forks, all inside `sitecustomize`. Each fork returns from there, so the interpreter
goes on to the script or the module just as it would have.
"""

import _thread
import atexit
import gc
import marshal
import os
import sys

from .code import file_of, find_own_code, is_own
from .notes import note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_FDS = 5
_WAIT_FOR_ALL = 0x100
_CAPABILITIES_V3 = 0x20080522

_program = ""
"""opsim's name for the command, if this process is to note its libraries."""
_first_variables: "dict[str, str]" = {}
_noted: "set[str]" = set()


def learn_libraries(detail: str) -> None:
    """Only if this process is the command itself. A wrapper's own work could not be forked."""
    global _program
    keeper, name, program = detail.split(" ", 2)
    with open("/proc/self/cmdline", "rb") as file:
        names = [os.path.basename(os.fsdecode(word)) for word in file.read().split(b"\0")[:3]]
    is_the_program = program in names or program.rstrip("0123456789.") == "python"
    if is_the_program and os.getppid() == int(keeper):
        _program = name
        _first_variables.update(os.environ)
        atexit.register(note_libraries)


def note_libraries() -> None:
    if not _program or len(sys.modules) == len(_noted) + 1:
        return
    find_own_code()
    for name, module in list(sys.modules.items()):
        if name not in _noted and name != "__main__":
            _noted.add(name)
            file = file_of(module)
            note("own" if file and is_own(file) else "library", _program, name, file)
    for name, _ in set(os.environ.items()) ^ set(_first_variables.items()):
        note("variable", _program, name, "")


class _NotYetError(BaseException):
    """This import depends on the run. A library that catches its errors will not catch this."""


class _Preloader:
    """While it imports, the program's own modules and the run's variables are out of bounds."""

    def __init__(self, own: "list[str]", variables: "list[str]") -> None:
        self._own, self._variables = set(own), set(variables)

    def find_spec(self, name: str, *_: "Any") -> None:
        if name in self._own:
            raise _NotYetError

    def load(self, libraries: "list[tuple[str, str]]") -> None:
        environ: Any = type(os.environ)
        read = environ.__getitem__
        failed: set[str] = set()

        def guarded(self_: "Any", name: str) -> "Any":
            if name in self._variables:
                raise _NotYetError
            return read(self_, name)

        early = {*sys.modules, "usercustomize"}
        environ.__getitem__ = guarded
        sys.meta_path.insert(0, self)
        for name, file in libraries:
            is_hopeless = any(f"{name}.".startswith(f"{other}.") for other in failed)
            if not file or is_hopeless or name in early:
                continue
            failed.update(() if name in sys.modules else self._import(name))
            if name in sys.modules and file_of(sys.modules[name]) not in ("", file):
                os._exit(1)  # the program finds another copy, by changing its path
        sys.meta_path.remove(self)
        environ.__getitem__ = read

    def _import(self, name: str) -> "list[str]":
        """If that fails, return the outermost package that did, and leave no part of it behind."""
        before = set(sys.modules)
        try:
            __import__(name)
        except BaseException:
            for new in set(sys.modules) - before:
                if _first_missing(new):
                    del sys.modules[new]
            return _first_missing(name)
        return []


def _first_missing(name: str) -> "list[str]":
    parts = name.split(".")
    names = (".".join(parts[: n + 1]) for n in range(len(parts)))
    return [each for each in names if each not in sys.modules][:1]


def serve_forks(fd: int) -> None:
    """Returns only in a fork. It exits if a library has left something that forks would share."""
    import _socket
    import ctypes

    link = _socket.socket(fileno=fd)
    libraries, own, variables = _receive(link)
    first, fds = dict(os.environ), len(os.listdir("/proc/self/fd"))
    gc.disable()
    early = set(sys.modules)
    loaded: list[str] = []
    atexit.register(_spare_from_teardown, loaded)  # first, so that it runs last
    _Preloader(own, variables).load(libraries)
    if _thread._count() or len(os.listdir("/proc/self/fd")) > fds:
        os._exit(1)
    loaded += set(sys.modules) - early
    _warm_up()
    changes = {name: value for name, value in os.environ.items() if first.get(name) != value}
    sys.stdout.flush()
    sys.stderr.flush()
    libc = ctypes.CDLL(None)
    gc.enable()
    getattr(gc, "freeze", bool)()  # or each fork's collector would copy all of these pages
    link.sendall(b"+")
    while True:
        given, removed, folder = _receive(link)
        ancillary = link.recvmsg(1, _socket.CMSG_SPACE(4 * _MAX_FDS))[1]
        passed = list(memoryview(ancillary[0][2]).cast("i"))
        pid = os.fork()
        if not pid:
            link.close()
            _become_a_run(libc, passed, folder)
            for name in removed:
                os.environ.pop(name, None)
            os.environ.update(given, **changes)
            return
        for each in passed:
            os.close(each)
        link.sendall(pid.to_bytes(4, "big"))
        link.sendall(os.waitpid(pid, 0)[1].to_bytes(4, "big"))


def _warm_up() -> None:
    """OpenSSL and the resolver load their parts when they are first used, which takes 10 ms."""
    try:
        sys.modules["socket"].getaddrinfo("localhost", 80)
        ssl = sys.modules["ssl"]
        buffers = ssl.MemoryBIO(), ssl.MemoryBIO()
        ssl.create_default_context().wrap_bio(*buffers, server_hostname="localhost").do_handshake()
    except (KeyError, OSError):
        pass


def _spare_from_teardown(names: "list[str]") -> None:
    """Taking the libraries apart would copy all of their pages. The program's own still go."""
    ctypes = sys.modules["ctypes"]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([sys.modules.pop(name, None) for name in names]))


def _receive(link: "Any") -> "Any":
    size = int.from_bytes(link.recv(4, _WAIT_FOR_ALL), "big")
    if not size:
        os._exit(0)
    return marshal.loads(link.recv(size, _WAIT_FOR_ALL))


def _become_a_run(libc: "Any", passed: "list[int]", folder: str) -> None:
    """`passed` has its input, its output, and the namespaces of its room."""
    os.setsid()
    for source, target in (passed[0], 0), (passed[1], 1), (passed[1], 2):
        os.dup2(source, target)
    if any(libc.setns(namespace, 0) for namespace in passed[2:]):
        os._exit(1)
    for each in passed:
        os.close(each)
    os.chdir(folder)
    if os.geteuid():  # the rights to enter a room were only lent
        libc.capset(_CAPABILITIES_V3.to_bytes(8, sys.byteorder), bytes(24))
    for name in "random", "numpy.random":
        if name in sys.modules:
            sys.modules[name].seed()
