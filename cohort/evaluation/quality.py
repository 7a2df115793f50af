"""How often a spoilt scan is `ok` and wrong, and a sound one flagged, through the whole analysis."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, cycle, islice

import numpy as np
import pandas as pd

from cohort.kernels.values import Array, Cine, Correction, Scan, VisitError
from cohort.pipeline.analyse import Analysis, analyse
from cohort.pipeline.models import Models
from cohort.pipeline.steps import Steps
from cohort.storage.inputs.labelled import Reference
from cohort.synthetic.damage import FAILURE_DICE, UNSEEN_DAMAGE, mean_dice
from cohort.synthetic.spoilers.original import Original, Spoiler
from cohort.synthetic.spoilt_scans import TRAINING_SPOILERS, UNSEEN_SPOILERS, spoilt, wrongness

SOUND, TRAINED_ON, UNSEEN, MASKS = "sound", "spoilt", "spoilt, of kinds never trained on", "failed masks"
ALL = "all"
SPOILT_PER_SUBJECT = 10


@dataclass(frozen=True)
class Outcome:
    """What became of one scan. A mended one is `ok` without a slice. `causes` are those of its findings."""

    subject: str
    group: str
    kind: str
    is_ok: bool
    is_wrong: bool
    is_mended: bool
    causes: tuple[str, ...]


def analysed(cine: Cine, models: Models, masks: Array | None = None) -> Analysis | VisitError:
    try:
        return analyse(Scan(cine), Steps(models, correction=Correction(masks=masks)))
    except VisitError as error:
        return error


def outcome(subject: str, group: str, kind: str, result: Analysis | VisitError, is_wrong: bool) -> Outcome:
    findings = [result.finding()] if isinstance(result, VisitError) else result.findings
    is_ok = all(finding.severity == "note" for finding in findings)
    is_mended = is_ok and any(finding.slice is not None for finding in findings)
    return Outcome(subject, group, kind, is_ok, is_wrong, is_mended, tuple(each.cause for each in findings))


def chance_for(subject: str, kind: str) -> np.random.Generator:
    """The same draw for a subject and a kind, whatever else is evaluated."""
    return np.random.default_rng(zlib.crc32(f"{subject} {kind}".encode()))


def scan_outcomes(
    subject: str,
    cine: Cine,
    models: Models,
    spoilers: Sequence[Spoiler],
    diagnosis: str | None = None,
    at_base: bool = False,
) -> Iterator[Outcome]:
    """The scan as it is, and then spoilt in each way. Its own indices are what the spoilt ones should have.

    A scan that isn't `ok` as it is would be flagged however it was spoilt, so it is not spoilt.
    at_base: faults of one slice fall on the basal one, rather than on any.
    """
    sound = analysed(cine, models)
    yield (as_scanned := outcome(subject, SOUND, diagnosis or "no diagnosis", sound, is_wrong=False))
    if isinstance(sound, VisitError) or not as_scanned.is_ok:
        return
    assert sound.derived.masks is not None  # Only a visit without a stack has none.
    for spoiler in spoilers:
        kind, group = spoiler.__name__, TRAINED_ON if spoiler in TRAINING_SPOILERS else UNSEEN
        original = Original(cine, sound.derived.masks, chance_for(subject, kind))
        if at_base:
            original = original.at_base(bool(sound.indices["base_first"]))
        result = analysed(spoilt(spoiler, original), models)
        is_wrong = isinstance(result, VisitError) or wrongness(result.indices, sound.indices) > 1
        yield outcome(subject, group, kind, result, is_wrong)


def mask_outcomes(reference: Reference, models: Models) -> Iterator[Outcome]:
    """The reference masks, damaged in ways that the forest never saw until they fail, and given to be measured."""
    for damage in UNSEEN_DAMAGE:
        rng = chance_for(reference.subject, damage.__name__)
        masks = damage(reference.masks, rng.uniform(0.3, 1), rng)
        if mean_dice(masks, reference.masks) < FAILURE_DICE:
            result = analysed(reference.cine, models, masks)
            yield outcome(reference.subject, MASKS, damage.__name__, result, is_wrong=True)


def summary(outcomes: Iterable[Outcome]) -> pd.DataFrame:
    """A row for all of each group, and one for each kind in it. Sound scans are of the kind of their diagnosis."""
    cases = pd.DataFrame(map(asdict, outcomes))
    if cases.empty:
        return cases
    cases = pd.concat([cases.assign(kind=ALL), cases])
    shares = {
        "not_ok_pct": ~cases["is_ok"],
        "mended_pct": cases["is_mended"],
        "ok_and_wrong_pct": cases["is_ok"] & cases["is_wrong"],
    }
    by_kind = (100 * pd.DataFrame(shares)).groupby([cases["group"], cases["kind"]])
    table = by_kind.mean()
    table.insert(0, "scans", by_kind.size())
    return table


def quality_outcomes(
    references: Sequence[Reference], models: Models, spoilt_each: int = SPOILT_PER_SUBJECT
) -> Iterator[Outcome]:
    """The kinds of spoilt scan are dealt out to the subjects in turn. Every second one was never trained on."""
    kinds = chain.from_iterable(zip(cycle(TRAINING_SPOILERS), cycle(UNSEEN_SPOILERS)))
    for reference in references:
        spoilers = list(islice(kinds, spoilt_each))
        yield from scan_outcomes(reference.subject, reference.cine, models, spoilers, reference.diagnosis)
        yield from mask_outcomes(reference, models)


def quality_table(references: Sequence[Reference], models: Models) -> pd.DataFrame:
    return summary(quality_outcomes(references, models))
