"""Measured figures, each beside its target and its floor.

The target is what the product aims at. The floor is the best that it has reached, less what another machine's
arithmetic can move. Missing a target is reported; falling through a floor fails.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """`sign` is ">=" or "<=". Without a floor of its own, the target is the floor."""

    what: str
    value: float
    sign: str
    target: float
    floor: float | None = None

    def reaches(self, bound):
        return self.value >= bound if self.sign == ">=" else self.value <= bound

    @property
    def holds(self):
        return self.reaches(self.target if self.floor is None else self.floor)

    def __str__(self):
        floor = "" if self.floor is None else f"floor {self.floor:g}"
        verdict = "FAILS" if not self.holds else "" if self.reaches(self.target) else "misses the target"
        return f"{self.what:<60}{self.value:>9.4g}   target {self.sign} {self.target:<7g}{floor:<13}{verdict}"


def report(figures):
    """Print them, and return whether all hold."""
    print(*figures, sep="\n")
    return all(figure.holds for figure in figures)


def assert_hold(figures):
    fallen = [str(figure) for figure in figures if not figure.holds]
    assert not fallen, "\n".join(fallen)
