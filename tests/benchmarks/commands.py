"""How long each command that users wait for takes, on a small input and a large one. Exits 1 if one fails.

Commands that read scans get visits of UK Biobank's shape. Those whose time depends on the size of OUT are
timed again once copies of a visit's record have filled it to a whole cohort.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from cohort.storage.dicom.biobank_writer import FIRST_ID
from cohort.storage.store.folder import Store
from tests.benchmarks.archives import cohort_of
from tests.benchmarks.timing import timed


def commands_on_scans(archives, root):
    """In an order in which each has what it needs."""
    out, ingested = root / "out", root / "ingested"
    yield "run --dry-run", ["run", *archives, "-o", out, "--dry-run"]
    yield "run, from archives", ["run", *archives, "-o", out]
    yield "run again, unchanged", ["run", *archives, "-o", out]
    yield "ingest", ["ingest", *archives, "-o", ingested]
    yield "run, from Zarr", ["run", "-o", ingested]
    for what in ("images", "masks", "meshes", "pictures"):
        yield f"export --{what}", ["export", out, f"--{what}", root / what]
    yield "run, from NIfTI", ["run", root / "images", "-o", root / "from-nifti"]


def commands_on_out(root, withdrawn_id):
    out, ids = root / "out", root / "withdrawn.txt"
    ids.write_text(f"{withdrawn_id}\n")
    yield "run, with nothing to measure", ["run", "-o", out]
    yield "status", ["status", out]
    yield "export --csv", ["export", out, "--csv", root / f"csv-{withdrawn_id}"]
    yield "export --plink", ["export", out, "--plink", root / f"plink-{withdrawn_id}.tsv"]
    yield "export --subject --masks", ["export", out, "--subject", FIRST_ID, "--masks", root / "one"]
    yield "correct", ["correct", out, FIRST_ID, "--ed-frame", 1]
    yield "correct --undo", ["correct", out, FIRST_ID, "--undo"]
    yield "withdraw, one person", ["withdraw", out, ids]


def fill(out, visits):
    """With records that have no scans."""
    store = Store.open(out)
    records = list(store.records())
    for number in range(visits - len(records)):
        store.write_record(replace(records[0], subject_id=str(FIRST_ID + 500_000 + number), stored=False))


def time_each(commands, visits):
    """Returns whether all succeeded."""
    all_ran = True
    for what, arguments in commands:
        try:
            seconds, peak_gb = timed(*arguments)
            print(f"{what:<32}{visits:>8,} visits{seconds:>9.2f} s{peak_gb:>7.2f} GB", flush=True)
        except subprocess.CalledProcessError as error:
            print(f"{what:<32}{visits:>8,} visits   FAILED with status {error.returncode}", flush=True)
            all_ran = False
    return all_ran


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, nargs="+", default=[3, 100], help="visits, 3 or more in each")
    parser.add_argument("--records", type=int, default=40_000, help="visits in the filled OUT")
    parser.add_argument("--small", action="store_true", help="3 and 12 visits, and 4,000 records")
    options = parser.parse_args()
    if options.small:
        options.scans, options.records = [3, 12], 4_000
    results = []
    for count in options.scans:
        archives = [path for paths in cohort_of("50-frames", count) for path in paths]
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            results.append(time_each(commands_on_scans(archives, root), count))
            results.append(time_each(commands_on_out(root, FIRST_ID + 1), count))
            if count == options.scans[-1]:
                fill(root / "out", options.records)
                results.append(time_each(commands_on_out(root, FIRST_ID + 2), options.records))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
