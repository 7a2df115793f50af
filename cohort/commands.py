"""What each command does: a thin call into the Python API, a print-out and an exit status."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cohort
from cohort.storage.files import location

if TYPE_CHECKING:
    from cohort.running import Outcome


def tell(messages: list[str]) -> None:
    for message in messages:
        print(f"Note: {message}", file=sys.stderr)


def demo(out: Path) -> int:
    table = cohort.demo(out)
    print("Synthetic phantoms, not people: each measured value beside the true one.\n")
    print(table.to_string(float_format="{:.1f}".format))
    print(f"\nThe tables and ranges are in {out / 'tables'}, and the report is {out / 'report.html'}")
    return 0


def run(dry_run: bool, **options: Any) -> int:
    if dry_run:
        decisive = (
            "inputs",
            "out",
            "covariates",
            "exclude",
            "models",
            "precision",
            "impute",
            "masks",
            "mask_labels",
        )
        print(cohort.dry_run(**{name: options[name] for name in decisive}))
        return 0
    outcome = cohort.run(**options)
    tell_of(outcome, f"Measured {outcome.measured} now. {location(options['out']) / 'tables'} holds:")
    return 0 if outcome.tally.with_values else 1


def ingest(**options: Any) -> int:
    outcome = cohort.ingest(**options)
    tell_of(outcome, f"Converted {outcome.measured} now. {options['out']} holds:")
    return 0 if outcome.tally.with_values or outcome.tally.counts["ingested"] else 1


def tell_of(outcome: "Outcome", heading: str) -> None:
    from cohort.storage.discovery import skipped_lines

    tell([*skipped_lines(outcome.skipped), *outcome.messages])
    print(f"{heading}\n{outcome.tally}")
    if not outcome.tally.counts:
        print("cohort: found no zip archives, DICOM folders or sa.nii.gz files to measure", file=sys.stderr)


def check_gpu(**options: Any) -> int:
    print(check := cohort.check_gpu(**options))
    return 0 if check.agrees else 1


def status(out: str) -> int:
    print(cohort.status(out))
    return 0


def export(**options: Any) -> int:
    print(f"Exported {cohort.export(**options)} visits")
    return 0


def withdraw(out: str, ids_file: Path) -> int:
    print(f"Removed {cohort.withdraw(out, ids_file)} visits")
    return 0


def ranges(source: str, output: Path | None, **options: Any) -> int:
    if not output and not location(source).is_dir():
        output = Path("reference_ranges.parquet")
    found = cohort.ranges(source, output=output, **options)
    tell(found.messages)
    print(f"{found}\nWrote {output or location(source) / 'tables' / 'reference_ranges.parquet'}")
    return 0


def report(out: str) -> int:
    print(f"Wrote {cohort.report(out)}")
    return 0


def compare(output: Path, **tables: str) -> int:
    comparison = cohort.compare(output=output, **tables)
    tell(comparison.messages)
    print(f"{comparison}\nDifferences are the second minus the first. Wrote {output / 'comparison.html'}")
    return 0


def train(**options: Any) -> int:
    print(f"Wrote {cohort.train(**options)}")
    return 0


def pack(data: Path, out: Path) -> int:
    print(f"Wrote {cohort.pack(data, out)}")
    return 0


def evaluate(out: Path | None, **options: Any) -> int:
    evaluation = cohort.evaluate(**options)
    print(evaluation)
    if out:
        evaluation.subjects.to_parquet(out)
    return 0
