import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from cohort.kernels.geometry.window import Sampler, Window, standardise
from cohort.kernels.networks.int8 import Int8UNet, kernel_levels, spread_cells
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.values import Label
from cohort.pipeline.model_files import weights_path
from cohort.pipeline.models import read_weights
from cohort.storage.inputs.labelled import read_reference

CPU = torch.device("cpu")


@pytest.mark.parametrize("seed", range(3))
def test_each_kernels_sum_is_rounded_as_one_number(seed):
    exact = 20 * torch.randn(8, 5, 3, 3, generator=torch.Generator().manual_seed(seed))
    levels = kernel_levels(exact)
    assert (levels == levels.round()).all() and (levels - exact).abs().max() < 1
    assert (levels - exact).sum((2, 3)).abs().max() <= 0.5 < (exact.round() - exact).sum((2, 3)).abs().max()


def test_cells_are_spread_as_torch_does():
    cells = torch.randn(2, 3, 5, 24)
    assert torch.equal(spread_cells(cells), torch.pixel_shuffle(cells.permute(0, 3, 1, 2), 2))


@pytest.mark.parametrize("name", ["fast", "fine"])
def test_a_real_heart_gets_nearly_the_labels_of_floats(name, data):
    reference, weights = (
        read_reference(data / "acdc/patient005"),
        read_weights(weights_path(None, "segmenter")),
    )
    runners = [Runner(weights.part(name).unet(), CPU, precision) for precision in ("float32", "int8")]
    cine, centre = reference.cine, np.argwhere(reference.masks.any((0, 1))).mean(0)
    window = Window(tuple(centre * cine.pixel_mm), (128, 144), runners[0].design.pixel_mm)
    images = standardise(
        Sampler(cine.pixels.shape[2:], cine.pixel_mm, window, CPU)(cine.pixels[:, 0]), (1, 2)
    )
    trios = images.unfold(0, 3, 1).movedim(-1, 1)
    exact, rounded = (runner(trios)[:, : len(Label)].argmax(1) for runner in runners)
    assert 0 < (exact != rounded).sum() < 0.01 * exact.count_nonzero()
    np.testing.assert_allclose(rounded.flatten().bincount(), exact.flatten().bincount(), rtol=0.01)


def test_exporting_disturbs_no_network_on_another_thread():
    design, images = Design((8, 8, 8), 4, 1.0), torch.randn(1, 3, 16, 16)
    other = UNet(design).eval()
    expected = other(images)
    with ThreadPoolExecutor(1) as thread:
        exports = thread.submit(lambda: [Int8UNet(UNet(design)).session for _ in range(5)])
        while not exports.done():
            assert torch.equal(other(images), expected)
    assert len(exports.result()) == 5


def test_the_runtime_keeps_no_telemetry_though_the_user_has_not_turned_it_off(tmp_path):
    """With telemetry on, it stores an identifier and its events under the home folder."""
    script = (
        "from cohort.kernels.networks.int8 import Int8UNet; from cohort.kernels.networks.unet import *;"
        "Int8UNet(UNet(Design((8, 8), 4, 1.0))).session"
    )
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    subprocess.run([sys.executable, "-c", script], env=kept | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())
