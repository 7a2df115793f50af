"""Notes for the user, on standard error."""

import sys


def tell(messages: list[str]) -> None:
    for message in messages:
        print(f"Note: {message}", file=sys.stderr)
