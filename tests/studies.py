"""Studies to rewrite, as a list of slices that are each a list of datasets, and ways to measure them."""

import io
import zipfile
from functools import cache
from itertools import groupby

import pydicom

from cohort.execution.jobs import plan_jobs
from cohort.execution.measure_visit import measure_visit
from cohort.pipeline.settings import Settings
from cohort.storage.dicom.biobank_writer import cine_datasets, dicom_bytes
from cohort.storage.inputs.discovery import discover
from cohort.storage.store.folder import Store
from cohort.synthetic.phantom import Phantom

FRAMES = 10


@cache
def phantom_cine(seed=0):
    return Phantom.random(seed).image(FRAMES)[0]


@cache
def phantom_files(seed):
    return [dicom_bytes(dataset) for dataset in cine_datasets(phantom_cine(seed), f"study {seed}")]


def as_slices(files):
    datasets = [pydicom.dcmread(io.BytesIO(file)) for file in files]
    return [
        list(frames) for _, frames in groupby(datasets, lambda dataset: list(dataset.ImagePositionPatient))
    ]


def phantom_slices(seed=0):
    return as_slices(phantom_files(seed))


def real_slices(data):
    """A Sunnybrook study, with every other frame to save time."""
    with zipfile.ZipFile(data / "sunnybrook/studies/SCD0000101.zip") as archive:
        slices = as_slices(archive.read(f"{number}.dcm") for number in range(1, 241, 2))
    for dataset in flat(slices):
        dataset.CardiacNumberOfImages = FRAMES
    return slices


def flat(slices):
    return [dataset for frames in slices for dataset in frames]


def as_files(study):
    """Name to bytes, from slices or from that already."""
    if isinstance(study, dict):
        return study
    return {f"{index:04}.dcm": dicom_bytes(dataset) for index, dataset in enumerate(flat(study))}


def write_zip(path, study, compression=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, content in as_files(study).items():
            archive.writestr(name, content)
    return path


def write_folder(path, study):
    for name, content in as_files(study).items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def measure_here(path, out, **settings):
    """What `cohort run` does to each visit, without starting a cluster. Returns the records by name."""
    store, settings = Store.create(out), Settings.of(**settings)
    for job in plan_jobs(discover([path]).sources, store, settings.provenance()["method"], settings.masks):
        measure_visit(job, store, settings)
    store.describe(settings.provenance())
    return {record.name: record for record in store.records()}
