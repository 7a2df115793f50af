"""`cohort export`. It only reads OUT."""

from collections.abc import Sequence
from pathlib import Path

from cohort.api.export_visits import VisitExport
from cohort.storage.errors import UsageError
from cohort.storage.export.visit_folders import Kind
from cohort.storage.files import PathLike, is_remote, location
from cohort.storage.own_files import OwnFiles
from cohort.storage.store.folder import Store
from cohort.storage.store.lookup import visits_of


def target_folder(given: PathLike) -> Path:
    if is_remote(folder := location(given)):
        raise UsageError(f"exports go to a folder on disk, not to {given}")
    if folder.is_file():
        raise UsageError(f"{folder} is a file, and this export needs a folder")
    return folder


def export(
    out: PathLike,
    *,
    subject: str | Sequence[str] | None = None,
    masks: PathLike | None = None,
    images: PathLike | None = None,
    meshes: PathLike | None = None,
    labels: PathLike | None = None,
    pictures: PathLike | None = None,
    csv: PathLike | None = None,
    plink: PathLike | None = None,
    inverse_normal: bool = False,
    progress: bool = True,
) -> int:
    """Write files for other programs. A file that cohort didn't write, or that was edited, stops the export.

    Args:
        out: The output folder of a run. It is only read.
        subject: A participant's ID or a visit's name, such as `9000001_2`; or several. By default, everyone.
        masks: A folder for `<visit>/seg_sa.nii.gz`, and the long-axis masks.
        images: A folder for `<visit>/sa.nii.gz`, and the long-axis views.
        meshes: A folder for `<visit>/heart.pvd` and its frames.
        labels: A folder for corrected visits, as the `sa.nii.gz` and `label_sa.nii.gz` that `train` reads.
        pictures: A folder for `<visit>.png`, a contact sheet with the contours.
        csv: A folder for `<table>.csv`.
        plink: A phenotype file for PLINK and regenie. Its covariates go beside it, as `<name>_covariates`.
        inverse_normal: Whether `plink` holds each measure's rank-based inverse-normal transform.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        How many visits the export covers.
    """
    wanted: dict[Kind, PathLike | None] = {
        "masks": masks,
        "images": images,
        "meshes": meshes,
        "labels": labels,
    }
    folders = {kind: target_folder(folder) for kind, folder in wanted.items() if folder is not None}
    if inverse_normal and plink is None:
        raise UsageError("--inverse-normal goes with --plink FILE")
    if not folders and pictures is None and csv is None and plink is None:
        raise UsageError("nothing to export: give a folder for at least one kind of file")
    store = Store.open(out)
    chosen = None
    if subject is not None:
        chosen = visits_of(store, *map(str, [subject] if isinstance(subject, str | int) else subject))
    sheets = None if pictures is None else OwnFiles(target_folder(pictures))
    visits = VisitExport(store, folders, sheets, is_chosen=chosen is not None)
    names, count = list[str](), 0
    if folders or sheets:
        names, count = visits.check_all(store.records() if chosen is None else chosen)

    from cohort.storage.export.csv import count_with_values, export_csv

    chosen_names = None if chosen is None else [record.name for record in chosen]
    if csv is not None:
        export_csv(store, target_folder(csv), chosen_names)
        count = max(count, count_with_values(store, chosen_names))
    if plink is not None:
        from cohort.api.plink import export_plink

        count = max(count, export_plink(store, location(plink), inverse_normal, chosen_names))
    visits.write_all(names, progress)
    return count
