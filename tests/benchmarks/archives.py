"""Archives shaped like UK Biobank field 20209, with the pixels of real studies.

The layout follows what public readers of that field expect; it was not compared with a real archive.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from cohort.storage.dicom.biobank_writer import FIRST_ID, cine_datasets, write_archive
from cohort.storage.inputs.discovery import discover
from cohort.synthetic.cuts import cut

BEAT_MS = 950
PRIVATE_HEADER = b"".join(b"sProtocol.asItem[%d].dValue = %d\n" % (i, i * i) for i in range(2200))


def reshaped(cine, rng, frames, shape, pixel_mm):
    """The heart is zoomed in plane by 0.8 to 1, and its frames are interpolated and given fresh noise."""
    step = pixel_mm / cine.pixel_mm[0] / rng.uniform(0.8, 1.0)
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
    return replace(
        cine,
        pixels=np.stack(slices),
        pixel_mm=(pixel_mm, pixel_mm),
        affine=cine.affine * [pixel_mm / cine.pixel_mm[1], pixel_mm / cine.pixel_mm[0], 1, 1],
        time_ms=np.arange(frames) * BEAT_MS / frames,
        heart_rate_bpm=60_000 / BEAT_MS,
    )


def bulky(dataset):
    dataset.private_block(0x0029, "BULKY HEADER", create=True).add_new(0x20, "OB", PRIVATE_HEADER)
    return dataset


def write_archives(studies, folder, count, frames=50, shape=(208, 198), pixel_mm=1.8):
    """The first two Sunnybrook studies are whole. Every tenth archive has lost two slices of LV at the base.

    Writing is slow, so the ten kinds repeat, as links. A run shares no work between visits.
    """
    first, second = (source.read().short_axis for source in discover([studies]).sources[:2])
    cines = [first, second] * 4 + [first, cut(second, slice(3, None))]
    for index in range(count):
        path, kind = (folder / f"{FIRST_ID + number}_20209_2_0.zip" for number in (index, index % len(cines)))
        if not kind.exists():
            cine = reshaped(cines[index], np.random.default_rng(index), frames, shape, pixel_mm)
            write_archive(path, map(bulky, cine_datasets(cine, path.stem)))
        elif not path.exists():
            path.hardlink_to(kind)
