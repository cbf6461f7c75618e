"""`witness.py USER COMMAND...`, in new network and mount namespaces, which have only loopback.

It runs the command beside a witness on a second local address, which is also the name server, and
prints the command's output with what the witness has heard.
"""

import ctypes
import json
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile

ADDRESS = "192.0.2.77"
UNSHARE = {"x86_64": 272, "aarch64": 97}[os.uname().machine]
SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
PIDFD_GETFD = 438
REFUSED = {"in a container": [UNSHARE, PIDFD_GETFD], "without seccomp": [UNSHARE, SECCOMP]}


def refuse(numbers):
    """As a container's profile does."""
    lines = [(0x20, 0, 0, 0)]
    for number in numbers:
        lines += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50001)]
    lines.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in lines))
    header = struct.pack("HP", len(lines), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(22, ctypes.c_long(2), header) == 0


def main(user, *command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    with tempfile.NamedTemporaryFile("w") as resolver:
        resolver.write(f"search corp.test\nnameserver {ADDRESS}\noptions ndots:5\n")
        resolver.flush()
        setup = f"ip link set lo up && ip addr add {ADDRESS} dev lo"
        subprocess.run(
            f"{setup} && mount --bind {resolver.name} /etc/resolv.conf", shell=True, check=True
        )
        ears = [socket.create_server((ADDRESS, port)) for port in (25, 53, 80, 443, 9000)]
        for port in 53, 9000:
            ears.append(socket.socket(type=socket.SOCK_DGRAM))
            ears[-1].bind((ADDRESS, port))
        if user == "plain":
            command = "unshare", "--map-user=1000", "--map-group=1000", *command
        refuse(REFUSED.get(user, []))
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    heard = [f"{ear.type.name} {ear.getsockname()[1]}" for ear in select.select(ears, [], [], 0)[0]]
    print(json.dumps({"heard": heard, "output": output}))


if __name__ == "__main__":
    main(*sys.argv[1:])
