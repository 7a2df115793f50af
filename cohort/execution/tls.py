"""TLS connections that don't break one another.

OpenSSL keeps one queue of errors for each thread, and Python doesn't empty it before a read or a write
(python/cpython issue 148594). Dask serves all its connections from one thread, so once a peer has hung up,
healthy connections fail with that peer's broken pipe. Workers then drop out, or the client loses the scheduler.
"""

import ssl
from typing import Any

from distributed import Security

SPARE_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


def empty_error_queue() -> None:
    """Python has no call for this, but does it whenever it makes a TLS object."""
    SPARE_CONTEXT.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)


class IsolatedSocket(ssl.SSLSocket):
    """These three are all that Dask's event loop calls."""

    def do_handshake(self, *arguments: Any, **options: Any) -> None:
        empty_error_queue()
        super().do_handshake(*arguments, **options)

    def recv_into(self, *arguments: Any, **options: Any) -> int:
        empty_error_queue()
        return super().recv_into(*arguments, **options)

    def send(self, *arguments: Any, **options: Any) -> int:
        empty_error_queue()
        return super().send(*arguments, **options)


def with_isolated_sockets(options: dict[str, Any]) -> dict[str, Any]:
    options["ssl_context"].sslsocket_class = IsolatedSocket
    return options


class RunSecurity(Security):
    """The keys of one run, for its client, scheduler and workers."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return with_isolated_sockets(super().get_connection_args(role))  # type: ignore[no-untyped-call]

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return with_isolated_sockets(super().get_listen_args(role))  # type: ignore[no-untyped-call]
