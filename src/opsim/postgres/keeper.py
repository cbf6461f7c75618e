"""A process that runs a private PostgreSQL for exactly as long as its parent lives.

    keeper.py PROGRAMS [DATA_DIR]

It prints `ready SOCKET_FOLDER` or `failed REASON`, and then watches standard input, which ends
however the parent does, SIGKILL included. It uses the standard library alone, to start quickly.
"""

import contextlib
import ctypes
import fcntl
import os
import pwd
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_LOCK_WAIT_S = 5
_START_WAIT_S = 120
_SETTINGS = ["listen_addresses=", "port=5432", "max_connections=200", "jit=off"]
_THROWAWAY_SETTINGS = ["fsync=off", "synchronous_commit=off", "full_page_writes=off"]
_PR_SET_PDEATHSIG = 1
_NSS_WRAPPER = "libnss_wrapper.so"


class StartError(Exception):
    pass


class Keeper:
    def __init__(self, programs: Path, run_folder: Path, kept_folder: Path | None) -> None:
        self._programs = programs
        self._run_folder = run_folder
        self._kept_folder = kept_folder
        self._data = (kept_folder or run_folder) / "pgdata"
        self._log = run_folder / "log"
        self._parent = os.getppid()
        self._inherited: list[int] = []
        self._child: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def run(self) -> None:
        sockets = self._hand_over(self._run_folder)
        if self._kept_folder:
            self._lock(self._kept_folder)
        if not self._data.exists():
            self._create_cluster()
        settings = _SETTINGS if self._kept_folder else _SETTINGS + _THROWAWAY_SETTINGS
        command = ["postgres", "-D", self._hand_over(self._data), "-k", f'"{sockets}"']
        command += [f"--{setting}" for setting in settings]
        server = self._spawn(command)
        self._await_ready(server)
        print("ready", self._run_folder, flush=True)
        while True:
            self._pause(0.2)
            if server.poll() is not None:
                server = self._spawn(command)

    def stop(self) -> None:
        if self._child is None or self._child.poll() is not None:
            return
        # A clean stop spares kept data a recovery. An immediate one loses nothing either.
        stops = [(signal.SIGQUIT, 1.0), (signal.SIGKILL, 1.0)]
        for stop, wait_s in [(signal.SIGINT, 0.8), *stops] if self._kept_folder else stops:
            os.killpg(self._child.pid, stop)  # initdb does its writing through children
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(wait_s)
                return

    def _pause(self, seconds: float) -> None:
        """Sleep, but exit as soon as the parent is gone."""
        # A fork of the parent would hold the pipe open, so look at the parent itself too.
        if select.select([sys.stdin], [], [], seconds)[0] or os.getppid() != self._parent:
            sys.exit()

    def _lock(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        deadline = time.monotonic() + _LOCK_WAIT_S  # a killed opsim's server is still stopping
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise StartError(f"{folder} is in use by another opsim") from None
                self._pause(0.05)
        # Every process of the server inherits the lock. Having it proves that none is left, and
        # so that a pid file is stale, even if its number has been given out again.
        self._inherited.append(lock)
        (self._data / "postmaster.pid").unlink(missing_ok=True)

    def _create_cluster(self) -> None:
        draft = self._data.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        options = ["--username=opsim", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        options += [] if self._kept_folder else ["--no-sync"]
        command = ["initdb", "-D", self._hand_over(draft), *options]
        initdb = self._spawn(command, self._initdb_wrapper())
        while initdb.poll() is None:
            self._pause(0.005)
        if initdb.returncode:
            raise StartError(f"initdb failed: {self._logged_errors()}")
        draft.rename(self._data)

    def _initdb_wrapper(self) -> list[str]:
        """A command prefix that gives initdb a passwd entry, which a container's user may lack."""
        uid = os.geteuid()
        with contextlib.suppress(KeyError):
            pwd.getpwuid(uid)
            return []
        with contextlib.suppress(OSError):
            ctypes.CDLL(_NSS_WRAPPER)
            passwd = self._run_folder / "passwd"
            passwd.write_text(f"opsim:x:{uid}:{os.getegid()}::/:/bin/false\n")
            files = [f"NSS_WRAPPER_PASSWD={passwd}", "NSS_WRAPPER_GROUP=/etc/group"]
            return ["env", f"LD_PRELOAD={_NSS_WRAPPER}", *files]
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            as_nobody = ["unshare", "--map-user=nobody"]
            subprocess.run([*as_nobody, "true"], capture_output=True, check=True)
            return as_nobody
        raise StartError(
            f"PostgreSQL's initdb needs a name for user {uid}, who has no entry in /etc/passwd; "
            "add one, or install nss_wrapper (`apt-get install libnss-wrapper`), or set SIM_DB_URL"
        )

    def _hand_over(self, folder: Path) -> str:
        """Give `folder` to the server's user, and return a path by which that user reaches it."""
        if self._user is None:
            return str(folder)
        if folder.stat().st_uid != self._user.pw_uid:
            for path in [*folder.rglob("*"), folder]:
                os.chown(path, self._user.pw_uid, self._user.pw_gid, follow_symlinks=False)
        if all(parent.stat().st_mode & 0o001 for parent in folder.parents):
            return str(folder)
        # A descriptor bypasses private parent folders, such as /root, with no change to their mode.
        self._inherited.append(os.open(folder, os.O_RDONLY))
        return f"/proc/self/fd/{self._inherited[-1]}"

    def _spawn(self, command: list[str], wrapper: Sequence[str] = ()) -> "subprocess.Popen[bytes]":
        program, user = self._programs / command[0], self._user
        identity: dict[str, Any] = (
            {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
        )
        try:
            with self._log.open("wb") as log:
                self._child = subprocess.Popen(
                    [*wrapper, program, *command[1:]],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env={k: v for k, v in os.environ.items() if not k.startswith("PG")}
                    | {"LC_ALL": "C", "TZ": "UTC"},
                    pass_fds=self._inherited,
                    process_group=0,
                    preexec_fn=_die_with_keeper,
                    **identity,
                )
        except PermissionError:
            raise StartError(
                f"PostgreSQL runs as the user nobody under root, who may not run {program}; "
                "install it in a folder that all users can read"
            ) from None
        return self._child

    def _await_ready(self, server: "subprocess.Popen[bytes]") -> None:
        deadline = time.monotonic() + _START_WAIT_S
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):
                if (self._data / "postmaster.pid").read_text().split()[-1:] == ["ready"]:
                    return
            self._pause(0.005)
        raise StartError(f"PostgreSQL did not start: {self._logged_errors()}")

    def _logged_errors(self) -> str:
        lines = self._log.read_text(errors="replace").splitlines()
        errors = [line for line in lines if "FATAL" in line or "error:" in line]
        return " ".join(errors[:2] or lines[-2:])


def _die_with_keeper() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT)


def main(programs: str, kept_folder: str | None = None) -> None:
    # Being told to stop is the same as the end of standard input: both are seen in one place.
    signal.signal(signal.SIGTERM, lambda *_: os.dup2(os.open(os.devnull, os.O_RDONLY), 0))
    # A socket's path has room for about 100 bytes.
    parent = None if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="opsim-", dir=parent) as run_folder:
        kept = Path(kept_folder).resolve() if kept_folder else None
        keeper = Keeper(Path(programs), Path(run_folder).resolve(), kept)
        try:
            keeper.run()
        except (StartError, OSError) as error:
            with contextlib.suppress(BrokenPipeError):
                print("failed", error, flush=True)
        finally:
            keeper.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
