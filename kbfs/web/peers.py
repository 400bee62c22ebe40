"""Asks Linux which account has the other end of a connection over loopback. See sock_diag(7)."""

import ipaddress
import socket
import struct
import sys

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_ANSWER = struct.Struct("=4xH10xxB62xII")  # the type in nlmsghdr; inet_diag_msg's state, uid, inode

End = tuple[str, int]


def account(client: End | None, server: End | None) -> int | None:
    """The client's uid. It is None for another machine, and where the kernel does not tell."""
    if sys.platform != "linux" or not client or not server:
        return None
    try:
        near, far = ipaddress.ip_address(server[0]), ipaddress.ip_address(client[0])
        if not far.is_loopback:
            return None
        family = socket.AF_INET if far.version == 4 else socket.AF_INET6
        question = (  # inet_diag_req_v2
            struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
            + struct.pack("!HH16s16s", client[1], server[1], far.packed, near.packed)
            + struct.pack("=III", 0, _ANY, _ANY)
        )
        size = _HEADER.size + len(question)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + question)
            # The kernel has answered by the time that `send` returns.
            kind, state, uid, inode = _ANSWER.unpack_from(kernel.recv(8192, socket.MSG_DONTWAIT))
    except (OSError, ValueError, struct.error):
        return None
    # A socket that has been closed has no inode, and would pass for root's.
    return uid if kind == _SOCK_DIAG_BY_FAMILY and state != _TCP_LISTEN and inode else None
