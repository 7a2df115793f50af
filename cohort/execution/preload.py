"""What the fork server does as it starts. Only that server imports this module."""

import atexit
import gc
import os
import signal
from contextlib import suppress
from importlib import import_module

from cohort.execution.fork_server import PRELOAD_VARIABLE


def preload(modules: list[str]) -> None:
    # Ctrl-C is for the client to answer, by closing the workers. They inherit this.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    for module in modules:
        with suppress(Exception):  # A worker meets the same error, and can report it.
            import_module(module)
    gc.freeze()  # Else each worker's collector walks these objects, and so copies their pages.
    gc.enable()
    # The server has nothing to save, and whoever reads our output would wait while it took torch apart.
    atexit.register(os._exit, 0)


if PRELOAD_VARIABLE in os.environ:
    preload(os.environ.pop(PRELOAD_VARIABLE).split(","))
