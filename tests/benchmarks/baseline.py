"""The usual way to do the job: the steps and the network of Bai et al. 2018.

Unzip, read with pydicom, save a float32 .nii.gz, load it, segment every whole slice in float32, save the
masks, load them, count voxels. Random weights cost as much as trained ones, so only the time means anything.
"""

import sys
import tempfile
import time
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import torch
from torch import nn

LEVELS = ((16, 2), (32, 2), (64, 3), (128, 3), (256, 3))  # (channels, convolutions)


def convolution(inputs, outputs, kernel=3, stride=1):
    """With its batch normalisation folded in."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.ReLU(inplace=True))


class FullyConvolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels, self.taps, inputs = nn.ModuleList(), nn.ModuleList(), 1
        for width, count in LEVELS:
            rest = [convolution(width, width) for _ in range(count - 1)]
            self.levels.append(
                nn.Sequential(convolution(inputs, width, stride=1 if inputs == 1 else 2), *rest)
            )
            self.taps.append(convolution(width, 32, 1))
            inputs = width
        self.head = nn.Sequential(convolution(160, 64, 1), convolution(64, 64, 1), nn.Conv2d(64, 4, 1))

    def forward(self, image):
        size, scales = image.shape[2:], []
        for level, tap in zip(self.levels, self.taps, strict=True):
            image = level(image)
            scales.append(nn.functional.interpolate(tap(image), size, mode="bilinear"))
        return self.head(torch.cat(scales, 1))


@torch.inference_mode()
def count_lv_voxels(archive, folder, network):
    with zipfile.ZipFile(archive) as source:
        source.extractall(folder)
    files = sorted(map(pydicom.dcmread, folder.glob("*.dcm")), key=lambda f: (f.SeriesNumber, f.TriggerTime))
    pixels = np.stack([file.pixel_array for file in files]).astype(np.float32)
    cine = pixels.reshape(-1, files[0].CardiacNumberOfImages, *pixels.shape[1:]).transpose(3, 2, 0, 1)
    nibabel.save(nibabel.Nifti1Image(cine, np.eye(4)), folder / "sa.nii.gz")

    cine = nibabel.load(folder / "sa.nii.gz").get_fdata(dtype=np.float32)
    low, high = np.percentile(cine, (1, 99))
    cine, masks = (cine.clip(low, high) - low) / (high - low), np.zeros(cine.shape)
    for frame in range(cine.shape[3]):
        stack = torch.from_numpy(cine[..., frame].astype(np.float32)).permute(2, 0, 1)[:, None]
        # A slice at a time: whole stacks overflow the cache, and would slow the baseline.
        images = stack.contiguous(memory_format=torch.channels_last).split(1)
        masks[..., frame] = torch.cat([network(image).argmax(1) for image in images]).permute(1, 2, 0).numpy()
    nibabel.save(nibabel.Nifti1Image(masks, np.eye(4)), folder / "seg_sa.nii.gz")
    return (nibabel.load(folder / "seg_sa.nii.gz").get_fdata() == 1).sum((0, 1, 2))


def main():
    """Print the seconds that each archive takes on all the cores allowed, start-up left out."""
    network = FullyConvolutional().eval().to(memory_format=torch.channels_last)
    for archive in sys.argv[1:]:
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            count_lv_voxels(archive, Path(scratch), network)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
