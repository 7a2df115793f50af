"""Notes for the user, on standard error."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


def tell(messages: list[str]) -> None:
    for message in messages:
        print(f"Note: {message}", file=sys.stderr)
