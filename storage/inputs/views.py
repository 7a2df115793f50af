"""What a fault in a long-axis view costs a visit."""

from collections.abc import Sequence

from cohort.kernels.values import Cine, Finding, Person, Scan, Scanner, VisitError

LEFT_OUT = "long axis left out"


def view_left_out(fault: VisitError | Finding) -> Finding:
    """Only a note: the short axis is measured all the same."""
    return Finding(LEFT_OUT, str(fault), "note")


def views_alone(views: Sequence[Cine], notes: Sequence[Finding], person: Person, scanner: Scanner) -> Scan:
    """Without a short axis, a visit needs at least one view."""
    if not views:
        why = notes[0].message if notes else "no view has two frames or more"
        raise VisitError("no short axis", f"and no long axis could be read ({why})")
    return Scan(None, tuple(views), (), tuple(notes), person, scanner)
