"""Who is at the other end of a loopback connection."""

import os
from pathlib import Path


def is_own_user(peer: str, port: int) -> bool:
    """Whether gRPC's peer "ipv4:127.0.0.1:N" belongs to this user. Only Linux can tell."""
    ends = [f"{int(peer.rpartition(':')[2]):04X}", f"{port:04X}"]
    for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")):
        for row in table.read_text().splitlines()[1:] if table.exists() else []:
            _, local, remote, state, _, _, _, uid, *_ = row.split()
            if state == "01" and [local[-4:], remote[-4:]] == ends:
                return int(uid) in (os.getuid(), 0)
    return True
