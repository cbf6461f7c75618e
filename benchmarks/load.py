"""Servers on loopback, and bounded load on them from wrk."""

import contextlib
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import attrs

# wrk counts only statuses of 400 and above as errors. @N in a header or body is made unique.
WRK_SCRIPT = """
local template, pieces, count = nil, {}, 0
function init(args)
  wrk.method, wrk.body = args[1], args[2] ~= "" and args[2] or nil
  template = wrk.format()
  for piece in (template .. "@NNNNNNNN"):gmatch("(.-)@NNNNNNNN") do pieces[#pieces + 1] = piece end
end
function request()
  count = count + 1
  return table.concat(pieces, string.format("%09d", count))
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
        e.status + e.connect + e.read + e.write)
end
"""


@attrs.frozen
class Request:
    """`@N` in a header or in the body stands for a value that no other request has."""

    method: str
    path: str
    headers: dict = attrs.field(factory=dict)
    body: object = None

    def filled(self, unique):
        headers = self.headers | ({"Content-Type": "application/json"} if self.body else {})
        body = json.dumps(self.body).replace("@N", unique) if self.body else ""
        return {name: value.replace("@N", unique) for name, value in headers.items()}, body


@attrs.frozen
class Server:
    port: int
    pid: int
    start_s: float

    def send(self, request):
        headers, body = request.filled(secrets.token_hex(8))
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, 60)
        ) as connection:
            connection.request(request.method, request.path, body or None, headers)
            reply = connection.getresponse()
            reply.read()
            return reply.status

    def time_s(self, request):
        started = time.perf_counter()
        assert self.send(request) < 300
        return time.perf_counter() - started

    def load(self, request, seconds, connections=32):
        """Requests per second, and the 99th percentile in milliseconds."""
        headers, body = request.filled(f"{secrets.token_hex(4)}@NNNNNNNN")
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            script.write(WRK_SCRIPT)
            script.flush()
            command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
            command += [f"-H{name}: {value}" for name, value in headers.items()]
            url = f"http://127.0.0.1:{self.port}{request.path}"
            output = subprocess.check_output(
                [*command, "-s", script.name, url, "--", request.method, body]
            )
        rate, p99_ms, errors = map(float, output.splitlines()[-1].split())
        if errors:
            raise RuntimeError(
                f"{errors:g} requests for {request.path} failed, so this is no measure"
            )
        return rate, p99_ms

    def memory_mb(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) * 1024 / 1e6


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, probe, env=None, port=None):
    """Run a command, with PORT in it replaced, from its first good reply to `probe`.

    Its output goes to a file, as a log would.
    """
    port = port or free_port()
    argv = [str(word).replace("PORT", str(port)) for word in command]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            argv,
            stdout=log,
            stderr=log,
            cwd=folder,
            env=os.environ | (env or {}),
            start_new_session=True,
        )
        try:
            while not _answers(Server(port, process.pid, 0), probe):
                if process.poll() is not None or time.perf_counter() - started > 60:
                    raise RuntimeError(
                        f"{argv} did not start:\n{Path(log.name).read_text()[-2000:]}"
                    )
                time.sleep(0.01)
            yield Server(port, process.pid, time.perf_counter() - started)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def _answers(server, probe):
    try:
        return server.send(probe) < 300
    except (OSError, http.client.HTTPException):
        return False
