"""What a Slurm job runs: the same workers as on one machine, joined to a scheduler elsewhere."""

import argparse
import asyncio
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from cohort.execution.gpus import usable_gpus
from cohort.execution.nannies import cpu_workers, gpu_workers, starting_workers
from cohort.execution.tls import RunSecurity
from cohort.storage.errors import UsageError

CERTIFICATE, KEY = "certificate.pem", "key.pem"


async def serve(scheduler: str, gpus: list[str], workers: int, options: dict[str, Any]) -> None:
    """Until the workers have closed, as they do when the scheduler goes."""
    async with AsyncExitStack() as stack:
        # The GPUs' workers come first, so that the client knows of them when it sends the first visit.
        for specs in (gpu_workers(gpus, options), cpu_workers(workers, options)):
            nannies = [
                spec["cls"](scheduler, name=f"{os.environ['SLURM_JOB_ID']}-{name}", **spec["options"])
                for name, spec in specs.items()
            ]
            await asyncio.gather(*map(stack.enter_async_context, nannies))
        await asyncio.gather(*(nanny.finished() for nanny in nannies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler")
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--keys", type=Path, required=True)
    parser.add_argument("--interface")
    parser.add_argument("--local-directory", type=os.path.expandvars)
    parser.add_argument("--death-timeout")
    given = parser.parse_args()
    certificate, key = (given.keys / CERTIFICATE).read_text(), (given.keys / KEY).read_text()
    options = {
        "security": RunSecurity(  # type: ignore[no-untyped-call]
            require_encryption=True, tls_ca_file=certificate, tls_worker_cert=certificate, tls_worker_key=key
        ),
        "protocol": "tls://",
        "interface": given.interface,
        "local_directory": given.local_directory,
        "death_timeout": given.death_timeout,
    }
    with starting_workers():
        try:
            gpus = usable_gpus(given.device)
        except UsageError as error:
            sys.exit(f"cohort: {error}")
        asyncio.run(serve(given.scheduler, gpus, given.workers, options))


if __name__ == "__main__":
    main()
