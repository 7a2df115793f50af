"""Faults of the call itself, as opposed to those of one visit."""


class UsageError(ValueError):
    """The arguments or the set-up are wrong, and no visit is to blame. The command line exits with 2."""


def check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{what} is {value!r}; choose from {', '.join(choices)}")
