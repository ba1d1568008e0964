"""The program in a pod: `pod_server CLUSTER NODE PORT`.

It answers each HTTP request and each datagram with its cluster, its node and the client address that it saw.
Behind a proxy, that address is the one in X-Forwarded-For.
"""

from __future__ import annotations

import asyncio
import re
import socket
import sys
from typing import Any, cast

_FORWARDED_FOR = re.compile(rb"(?im)^x-forwarded-for: *([^\r]+)")


def _answer(identity: str, peer: tuple[Any, ...]) -> bytes:
    return f"{identity} {peer[0].removeprefix('::ffff:')}\n".encode()


class _Http(asyncio.Protocol):
    """Takes requests without a body, and leaves closing to the client."""

    def __init__(self, identity: str) -> None:
        self._identity = identity
        self._unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        *requests, self._unread = (self._unread + data).split(b"\r\n\r\n")
        for request in requests:
            forwarded = _FORWARDED_FOR.search(request)
            peer = (forwarded[1].decode(),) if forwarded else self._transport.get_extra_info("peername")
            body = _answer(self._identity, peer)
            self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


async def _serve(identity: str, port: int) -> None:
    loop = asyncio.get_running_loop()
    stream = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    await loop.create_server(lambda: _Http(identity), sock=stream, backlog=1024)
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as datagrams:
        datagrams.setblocking(False)
        datagrams.bind(("::", port))
        print("listening", flush=True)
        while True:
            _, peer = await loop.sock_recvfrom(datagrams, 2048)
            datagrams.sendto(_answer(identity, peer), peer)


if __name__ == "__main__":
    asyncio.run(_serve(" ".join(sys.argv[1:3]), int(sys.argv[3])))
