"""The command line: its arguments, and what becomes of an error."""

import argparse
import signal
import sys
from collections.abc import Callable, Sequence

from cohort.cli import learning, measuring, results, study
from cohort.storage.errors import UsageError

INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cohort", description="Measure the hearts of a cohort from cine MR."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(action: Callable[..., int], summary: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(action.__name__.replace("_", "-"), help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    for group in (measuring, results, study, learning):
        group.add_commands(add)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    # A job's time limit ends a run as tidily as Ctrl-C does.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.pop("action")(**options))
    except (UsageError, OSError) as error:
        print(f"cohort: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("cohort: interrupted; the same command goes on from here", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, earlier)
