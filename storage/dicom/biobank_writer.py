"""Writing cines as DICOM archives in the shape of UK Biobank's, for the demo, tests and benchmarks."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from cohort.kernels.values import Array, Cine
from cohort.storage.dicom.assembly import LPS_TO_RAS
from cohort.storage.files import replacing

FIRST_ID = 9_000_001  # Above every real participant's.


def decimals(values: Array | tuple[float, ...]) -> list[str]:
    return [format_number_as_ds(round(float(value), 6)) for value in values]


def cine_datasets(
    cine: Cine, study: str, description: str = "CINE_segmented_SAX", first_series: int = 1
) -> Iterator[pydicom.Dataset]:
    """A series for each slice and a dataset for each frame. `study` seeds the UIDs."""
    assert cine.time_ms is not None and cine.heart_rate_bpm is not None
    affine = LPS_TO_RAS @ cine.affine
    cosines = decimals((affine[:3, :2] / cine.pixel_mm[::-1]).T.ravel())
    for index, frames in enumerate(cine.pixels):
        series = first_series + index
        header = pydicom.Dataset()
        header.SOPClassUID = MRImageStorage
        header.ImageType = ["ORIGINAL", "PRIMARY", "M", "RETRO"]
        header.Modality = "MR"
        header.PatientID = "SYNTHETIC"
        header.StudyInstanceUID = generate_uid(entropy_srcs=[study])
        header.SeriesInstanceUID = generate_uid(entropy_srcs=[study, f" series {series}"])
        header.SeriesNumber = series
        header.SeriesDescription = f"{description}_b{index + 1}"
        header.ImagePositionPatient = decimals((affine @ [0, 0, index, 1])[:3])
        header.ImageOrientationPatient = cosines
        header.PixelSpacing = decimals(cine.pixel_mm)
        header.SliceThickness = 8
        header.CardiacNumberOfImages = len(frames)
        header.NominalInterval = round(60_000 / cine.heart_rate_bpm)
        for frame, pixels in enumerate(frames):
            dataset = pydicom.Dataset({element.tag: copy(element) for element in header})
            dataset.file_meta = FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            dataset.SOPInstanceUID = generate_uid(entropy_srcs=[study, f" image {series} {frame}"])
            dataset.InstanceNumber = frame + 1
            dataset.TriggerTime = round(float(cine.time_ms[frame]), 3)
            dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
            yield dataset


def dicom_bytes(dataset: pydicom.Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def write_archive(path: Path, datasets: Iterable[pydicom.Dataset]) -> None:
    manifest = ["filename,patientid,date,series discription"]
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for dataset in datasets:
            archive.writestr(name := f"{dataset.SOPInstanceUID}.dcm", dicom_bytes(dataset))
            manifest.append(f"{name},{dataset.PatientID},Jan 1, 2000,{dataset.SeriesDescription}")
        archive.writestr("manifest.cvs", "\n".join(manifest))
