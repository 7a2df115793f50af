"""One peer that hangs up must not break the connections to the others."""

import pickle
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from cohort.execution.tls import RunSecurity


@pytest.fixture
def connect():
    """Gives the listening and the calling end of a new connection. The keys have travelled, as to a worker."""
    security = pickle.loads(pickle.dumps(RunSecurity.temporary()))
    listening = security.get_listen_args("scheduler")["ssl_context"]
    calling = security.get_connection_args("worker")["ssl_context"]

    def connect():
        one, other = socket.socketpair()
        called = thread.submit(calling.wrap_socket, other)
        return stack.enter_context(listening.wrap_socket(one, True)), stack.enter_context(called.result())

    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        yield connect


@pytest.mark.parametrize("end", [0, 1], ids=["listening", "calling"])
def test_a_broken_pipe_stays_with_its_own_connection(end, connect):
    healthy, (broken, gone) = connect()[end], connect()
    gone.close()
    with pytest.raises(OSError):
        broken.send(b"too late")
    healthy.setblocking(False)
    with pytest.raises(ssl.SSLWantReadError):  # Nothing has come yet, which is no fault.
        healthy.recv_into(bytearray(1))
