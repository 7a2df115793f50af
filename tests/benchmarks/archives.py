"""Cohorts of archives with the pixels of real studies. In each, every tenth visit has lost its base.

UK Biobank's layout follows what public readers of its fields expect; it was not compared with a real archive.
"""

import io
import zipfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pydicom
from dask.system import CPU_COUNT
from scipy import ndimage

from cohort.storage.dicom.biobank_writer import FIRST_ID, cine_datasets, write_archive
from cohort.storage.files import replacing
from cohort.storage.inputs.discovery import discover
from cohort.synthetic.cuts import cut
from tests.benchmarks.timing import data_folder

FOLDER = Path("build/archives")
DISTINCT_VISITS = 10
SHORT_AXIS, LONG_AXIS = 20209, 20208
BEAT_MS = 950
PRIVATE_HEADER = b"".join(b"sProtocol.asItem[%d].dValue = %d\n" % (i, i * i) for i in range(2200))
BIOBANK_GRID = {"frames": 50, "shape": (208, 198), "pixel_mm": 1.8}
SUNNYBROOK = ("sunnybrook/studies/SCD0000101.zip", "sunnybrook/studies/SCD0000201.zip")  # The whole ones.
MULTIVIEW = "multiview/patient1.zip"
MULTIVIEW_SERIES = {"4Ch": 14001, "3Ch": 16001, "2Ch": 17001}


@cache
def scan_of(study):
    return discover([data_folder() / study]).sources[0].read()


def is_cut(number):
    return number == DISTINCT_VISITS - 1


def sunnybrook(number):
    """A study, and its cine. The cut takes two slices of LV."""
    study = SUNNYBROOK[number % 2]
    cine = scan_of(study).short_axis
    return study, cut(cine, slice(3, None)) if is_cut(number) else cine


def multiview(number):
    """The first slice lies above the ventricles, and the second stands for 18 mm of them."""
    cine = scan_of(MULTIVIEW).short_axis
    return MULTIVIEW, cut(cine, slice(2, None)) if is_cut(number) else cine


def reshaped(cine, rng, frames, shape, pixel_mm, zoom=1.0):
    """On another grid about the same centre. The frames are interpolated and given fresh noise."""
    step = pixel_mm / cine.pixel_mm[0] / zoom
    offset = (np.array(cine.pixels.shape[2:]) - step * np.array(shape)) / 2
    phase = np.arange(frames) * cine.pixels.shape[1] / frames
    before, weight = phase.astype(int), (phase % 1)[:, None, None]
    slices = []
    for source in cine.pixels.astype(np.float32):
        images = np.stack(
            [ndimage.affine_transform(image, [step] * 2, offset, shape, order=1) for image in source]
        )
        blend = (1 - weight) * images[before] + weight * images[(before + 1) % len(images)]
        slices.append(np.abs(blend + rng.normal(0, 3, blend.shape)).astype(np.uint16))
    affine = cine.affine * [pixel_mm / cine.pixel_mm[1], pixel_mm / cine.pixel_mm[0], 1, 1]
    affine[:, 3] = cine.affine @ [offset[1], offset[0], 0, 1]
    return replace(
        cine,
        pixels=np.stack(slices),
        pixel_mm=(pixel_mm, pixel_mm),
        affine=affine,
        time_ms=np.arange(frames) * BEAT_MS / frames,
        heart_rate_bpm=60_000 / BEAT_MS,
    )


def with_slices_doubled(cine):
    """Each slice becomes two of half the depth."""
    affine = cine.affine * [1, 1, 0.5, 1]
    affine[:, 3] -= affine[:, 2] / 2
    slice_mm = np.arange(2 * len(cine.pixels)) * cine.slice_spacing_mm / 2
    return replace(cine, pixels=cine.pixels.repeat(2, axis=0), slice_mm=slice_mm, affine=affine)


def bulky(dataset):
    dataset.private_block(0x0029, "BULKY HEADER", create=True).add_new(0x20, "OB", PRIVATE_HEADER)
    return dataset


def archive_path(folder, number, field=SHORT_AXIS):
    return folder / f"{FIRST_ID + number}_{field}_2_0.zip"


def write_interpolated(folder, number, **grid):
    rng, path = np.random.default_rng(number), archive_path(folder, number)
    cine = reshaped(sunnybrook(number)[1], rng, zoom=rng.uniform(0.8, 1.0), **grid)
    write_archive(path, map(bulky, cine_datasets(cine, path.stem)))


def write_as_acquired(folder, number, source):
    """The scanner's own files of the short axis, unchanged."""
    study, cine = source(number)
    images = {image.tobytes() for frames in cine.pixels for image in frames}
    with (
        zipfile.ZipFile(data_folder() / study) as whole,
        replacing(archive_path(folder, number)) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as part,
    ):
        files = (whole.read(member) for member in whole.infolist() if not member.is_dir())
        for index, file in enumerate(files):
            if pydicom.dcmread(io.BytesIO(file)).pixel_array.astype(cine.pixels.dtype).tobytes() in images:
                part.writestr(f"{index}.dcm", file)


@cache
def long_axis_views():
    """The three views that UK Biobank takes, by name, known by their first images."""
    with zipfile.ZipFile(data_folder() / MULTIVIEW) as archive:
        files = [
            pydicom.dcmread(archive.open(member)) for member in archive.infolist() if not member.is_dir()
        ]
    series = {file.pixel_array.astype(np.uint16).tobytes(): file.SeriesNumber for file in files}
    views = {
        series[view.pixels[0, 0].astype(np.uint16).tobytes()]: view for view in scan_of(MULTIVIEW).long_axes
    }
    return {name: views[number] for name, number in MULTIVIEW_SERIES.items()}


def write_with_twin(folder, number):
    """The only study with a long axis has six slices. Doubled, they cost as much as UK Biobank's twelve."""
    rng, path, datasets = np.random.default_rng(number), archive_path(folder, number), []
    for series, (name, view) in enumerate(long_axis_views().items(), start=100):
        view = reshaped(view, rng, **BIOBANK_GRID)
        for dataset in cine_datasets(view, path.stem, first_series=series):
            dataset.SeriesDescription = f"CINE_segmented_LAX_{name}"
            datasets.append(bulky(dataset))
    write_archive(archive_path(folder, number, LONG_AXIS), datasets)
    cine = reshaped(with_slices_doubled(multiview(number)[1]), rng, **BIOBANK_GRID)
    write_archive(path, map(bulky, cine_datasets(cine, path.stem)))


WRITERS = {
    "50-frames": partial(write_interpolated, **BIOBANK_GRID),
    "30-frames": partial(write_interpolated, frames=30, shape=(256, 224), pixel_mm=1.4),
    "real-20-frames": partial(write_as_acquired, source=sunnybrook),
    "real-25-frames": partial(write_as_acquired, source=multiview),
    "with-twins": write_with_twin,
}


def cohort_of(kind, count):
    """The archives of each visit. Writing is slow, so they are kept, and repeat as links.

    A run shares no work between visits.
    """
    folder, visits = FOLDER / kind, []
    absent = [each for each in range(min(count, DISTINCT_VISITS)) if not archive_path(folder, each).exists()]
    with ProcessPoolExecutor(min(CPU_COUNT, DISTINCT_VISITS)) as writers:
        list(writers.map(partial(WRITERS[kind], folder), absent))
    for number in range(count):
        visits.append(archives := [])
        for field in (SHORT_AXIS, LONG_AXIS):
            path, original = (
                archive_path(folder, each, field) for each in (number, number % DISTINCT_VISITS)
            )
            if original.exists():
                archives.append(path)
                if not path.exists():
                    path.hardlink_to(original)
    return visits
