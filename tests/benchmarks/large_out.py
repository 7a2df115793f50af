"""The commands that list, amend or export 40,000 simulated visits. Exits 1 on a miss.

One phantom of UK Biobank's size is measured, and its record is copied with other values. Times are the
core-seconds of a whole command, start-up included.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cohort
from cohort.storage.dicom.biobank_writer import FIRST_ID, cine_datasets, write_archive
from cohort.storage.store.folder import Store
from cohort.storage.tables.from_records import write_tables
from cohort.synthetic.phantom import Phantom
from tests.figures import Figure, report
from tests.simulation import LOG_NORMAL, NORMAL, simulate
from tests.studies import measure_here

WITH_SCANS = 10


def build(root, visits):
    cine = Phantom.random(0).image(50, (208, 198))[0]
    write_archive(archive := root / "9999999_20209_2_0.zip", cine_datasets(cine, "9999999"))
    (template,) = measure_here(archive, root / "out").values()
    store, people = Store.open(root / "out"), simulate(visits, troubled=0)
    for index, row in enumerate(people.to_dict("records")):
        values = {name: row[name] for name in (*NORMAL, *LOG_NORMAL)}
        record = replace(template, subject_id=row["subject_id"], indices=template.indices | values)
        store.write_record(record)
        if index < WITH_SCANS:
            shutil.copytree(store.zarr_path(template.name), store.zarr_path(record.name))
    write_tables(store)
    people[["subject_id", "sex", "age_years", "height_cm", "weight_kg"]].to_csv(
        root / "people.csv", index=False
    )
    cohort.ranges(store.root, covariates=root / "people.csv")


def core_seconds(*arguments):
    before = os.times()
    subprocess.run(
        [sys.executable, "-m", "cohort", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def measure(root):
    out, files = root / "out", Path(tempfile.mkdtemp(dir=root))
    subject_ids = cohort.read_table(out)["subject_id"]
    chosen = [f"--subject={each}" for each in subject_ids[:WITH_SCANS]]
    (gone := files / "gone.txt").write_text("\n".join(subject_ids[WITH_SCANS : WITH_SCANS + 20]))
    commands = [
        ("status", ["status", out], 5),
        ("correct", ["correct", out, subject_ids[0], "--es-frame", 17], 15),
        ("withdraw 20 people", ["withdraw", out, gone], 10),
        ("export --csv", ["export", out, "--csv", files], 10),
        (f"export --masks of {WITH_SCANS}", ["export", out, "--masks", files, *chosen], 4),
        (f"export --images of {WITH_SCANS}", ["export", out, "--images", files, *chosen], 10),
    ]
    return [Figure(f"{what}, core-seconds", core_seconds(*call), "<=", most) for what, call, most in commands]


def dry_run(root, visits):
    """The archives are empty: under UK Biobank's names, a dry run opens none."""
    (scans := root / "scans").mkdir()
    for subject_id in range(FIRST_ID, FIRST_ID + visits):
        (scans / f"{subject_id}_20209_2_0.zip").touch()
    seconds = core_seconds("run", scans, "-o", root / "planned", "--dry-run")
    return Figure("run --dry-run, core-seconds", seconds, "<=", 5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=40_000)
    visits = parser.parse_args().visits
    with tempfile.TemporaryDirectory() as folder:
        build(root := Path(folder), visits)
        return 0 if report([dry_run(root, visits), *measure(root)]) else 1


if __name__ == "__main__":
    sys.exit(main())
