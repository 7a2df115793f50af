"""The part of `cohort export` that writes files for each visit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from tqdm import tqdm

from cohort.kernels.values import Array, usual_gap_mm
from cohort.storage.errors import UsageError
from cohort.storage.export.nifti_files import Files, image_files, label_files, mask_files
from cohort.storage.export.visit_folders import Kind, VisitFolder
from cohort.storage.export.vtk import series_files
from cohort.storage.files import names_in
from cohort.storage.own_files import MOST_NAMED, NotOursError, OwnFiles
from cohort.storage.store.corrections import Amendments, read_history, read_mask
from cohort.storage.store.folder import Store
from cohort.storage.store.lookup import possible_ids
from cohort.storage.store.records import Record
from cohort.storage.store.visit_zarr import StoredVisit

MOST_THREADS = 8


def nearest_slice_is_imputed(visit: StoredVisit, points_mm: Array) -> Array:
    affine, acquired_mm = np.array(visit.about["affine"]), visit.array("z_mm")
    depths_mm = (points_mm - affine[:3, 3]) @ np.linalg.inv(affine)[2, :3] * usual_gap_mm(acquired_mm)
    slice_mm = np.append(acquired_mm, visit.about["imputed_z_mm"])
    order = visit.completed_order()
    return np.asarray(order[np.abs(depths_mm[..., None] - slice_mm[order]).argmin(-1)] >= len(acquired_mm))


def mesh_files(visit: StoredVisit) -> Files:
    from cohort.kernels.shape.fit import patient_mesh  # Loads torch.

    if not (fit := visit.fit()):
        return {}
    time_ms = visit.array("time_ms")
    points, triangles, labels = patient_mesh(fit)
    labels["imputed"] = nearest_slice_is_imputed(visit, points).any(0).astype(int)
    return series_files(
        points, triangles, labels, np.arange(len(points)) if np.isnan(time_ms).any() else time_ms
    )


def with_labels(store: Store, record: Record) -> Amendments | None:
    """The visit's corrections, if they say something of its contours."""
    amendments = read_history(store, record.name).in_force if record.is_corrected else None
    return amendments if amendments and (amendments.mask_file or amendments.base_slice is not None) else None


def training_files(store: Store, record: Record) -> Files:
    """The frames that a reviewer drew; or ED and ES, where the reviewer set the base."""
    if (amendments := with_labels(store, record)) is None:
        return {}
    visit = StoredVisit(store.zarr_path(record.name))
    masks, frames = visit.array("mask"), [record.indices["ed_frame"], record.indices["es_frame"]]
    if amendments.mask_file:
        frames = np.flatnonzero(read_mask(store, record.name, amendments.mask_file).any((0, 2, 3))).tolist()
    labels = np.zeros_like(masks)
    labels[:, frames] = masks[:, frames]
    return label_files(visit, labels, amendments.dropped_slices)


@dataclass(frozen=True)
class VisitExport:
    """`is_chosen` says that the user named the visits, as one does who means to look at them or edit them."""

    store: Store
    folders: dict[Kind, Path]
    pictures: OwnFiles | None
    is_chosen: bool

    def check(self, record: Record, method: str | None) -> None:
        # A correction is measured by today's release, whichever measured the rest.
        is_settled = record.method == method or (record.method and record.correction)
        if record.has_values and not is_settled:
            raise UsageError(
                f"the last run on {self.store.root} didn't finish: let it, or run it again; then export"
            )
        source = Path(record.origin.location)
        for folder in self.folders.values():
            target = folder / record.name
            if target.exists() and target.resolve() in (source.resolve(), source.parent.resolve()):
                raise UsageError(f"exporting to {folder} would write into the input of {record.name}")

    def has_images(self, record: Record) -> bool:
        """Those of a failed visit are wanted only for drawing its masks."""
        return record.has_values or (self.is_chosen and record.stored)

    def covers(self, record: Record) -> bool:
        if self.pictures:
            return True
        if "images" in self.folders:
            return self.has_images(record)
        if self.folders.keys() == {"labels"}:
            return with_labels(self.store, record) is not None
        return record.has_values

    def visit_folders(self, record: Record) -> list[VisitFolder]:
        kinds: dict[Path, list[Kind]] = {}
        for kind, folder in self.folders.items():
            if kind != "images" or self.has_images(record):
                kinds.setdefault(folder / record.name, []).append(kind)
        return [VisitFolder(path, tuple(each)) for path, each in kinds.items()]

    def files_of(self, kind: Kind, record: Record, folder: VisitFolder) -> Files:
        if kind == "labels":
            return training_files(self.store, record)
        if kind != "images" and not record.has_values:
            return {}
        visit = StoredVisit(self.store.zarr_path(record.name))
        if kind == "meshes":
            return mesh_files(visit)
        phases = {}
        if self.is_chosen or any(name.endswith("_ED.nii.gz") for name in folder.present()):
            frames = {"ED": record.indices.get("ed_frame"), "ES": record.indices.get("es_frame")}
            phases = {phase: frame for phase, frame in frames.items() if frame is not None}
        return mask_files(visit, phases) if kind == "masks" else image_files(visit, phases)

    def render(self, record: Record, folder: VisitFolder) -> Files:
        files: Files = {}
        for kind in folder.kinds:
            files |= self.files_of(kind, record, folder)
        self.check_unchanged(record)
        return files

    def picture(self, record: Record) -> Files:
        from cohort.reports.dashboard.contact_sheet import contact_sheet

        sheet = contact_sheet(self.store, record)
        self.check_unchanged(record)
        return {f"{record.name}.png": sheet}

    def check_unchanged(self, record: Record) -> None:
        """We hold no lock. But a writer changes a visit's record before it touches the Zarr."""
        now = self.store.read_record(record.name)
        if now is None or (now.method, now.correction, now.origin) != (
            record.method,
            record.correction,
            record.origin,
        ):
            raise UsageError(f"{record.name} changed while it was being exported: export again")

    def files_in_the_way(self, name: str) -> list[Path]:
        """Files are rendered for this only where one that isn't ours might turn out to be the same."""
        if (record := self.store.read_record(name)) is None:
            return []
        try:
            for folder in self.visit_folders(record):
                if folder.holds_foreign_files():
                    folder.check(self.render(record, folder))
            if self.pictures and self.pictures.foreign([f"{name}.png"]):
                self.pictures.plan(self.picture(record))
        except NotOursError as error:
            return error.paths
        return []

    def write(self, name: str) -> None:
        if (record := self.store.read_record(name)) is None:
            return
        for folder in self.visit_folders(record):
            folder.write(self.render(record, folder))
        if self.pictures:
            self.pictures.write(self.picture(record))

    def check_all(self, records: Iterable[Record]) -> tuple[list[str], int]:
        """The visits' names, and how many are exported. Raises if anything would stop the export half-way."""
        names, exported, method = [], 0, self.store.about().get("method")
        for record in records:
            self.check(record, method)
            names.append(record.name)
            exported += self.covers(record)
        in_the_way: list[Path] = []
        if self.pictures or any(folder.exists() for folder in self.folders.values()):
            for paths in side_by_side(self.files_in_the_way, names):
                if len(in_the_way := in_the_way + paths) > MOST_NAMED:
                    break
        if in_the_way:
            raise NotOursError(in_the_way)
        return names, exported

    def remove_withdrawn(self) -> None:
        """Delete what earlier exports wrote here of people who have since withdrawn."""
        withdrawn = self.store.withdrawn()

        def is_gone(name: str) -> bool:
            """`P7_2` may be another person than P7, and then still has a record."""
            return not withdrawn.isdisjoint(possible_ids(name)) and self.store.read_record(name) is None

        for folder in set(self.folders.values()) if withdrawn else ():
            for name in filter(is_gone, names_in(folder, "")):
                own = OwnFiles(folder / name)
                own.write({}, stale=filter(own.is_ours, own.listed()))
        if sheets := self.pictures:
            gone = [
                name
                for name in sheets.listed()
                if name.endswith(".png") and is_gone(name.removesuffix(".png"))
            ]
            sheets.write({}, stale=filter(sheets.is_ours, gone))

    def write_all(self, names: Sequence[str], progress: bool) -> None:
        self.remove_withdrawn()
        for _ in tqdm(
            side_by_side(self.write, names),
            total=len(names),
            unit="visit",
            disable=None if progress else True,
        ):
            pass


def side_by_side[Result](action: Callable[[str], Result], names: Sequence[str]) -> Iterator[Result]:
    """Compressing and hashing release the GIL."""
    with ThreadPoolExecutor(min(CPU_COUNT, MOST_THREADS)) as pool:
        yield from pool.map(action, names)
