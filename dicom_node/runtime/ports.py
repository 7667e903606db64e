"""Opening a port, with a plain word if it cannot be had."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from dicom_node.config.errors import UserError


def listen(host: str, port: int) -> socket.socket:
    """Open a listening TCP socket on an IPv4 or IPv6 address."""
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def claiming(section: str, host: str, port: int) -> Iterator[None]:
    """Turn a failure to open the port of a settings section into a `UserError` that names the key."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"{section}.port: {port} is in use by another program.") from None
        if error.errno == errno.EACCES:
            raise UserError(
                f"{section}.port: this user may not listen on {port}. Choose one above 1023."
            ) from None
        raise UserError(f"{section}.host: cannot listen on {host}: {error.strerror}") from None
