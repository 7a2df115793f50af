"""What a visit asks of a GPU: no tensor on the wrong device, few passes, and few waits."""

from collections import Counter

import pytest
import torch

from cohort.execution.gpu_service import networks_in
from cohort.kernels.values import Scan
from cohort.pipeline import models as loading
from cohort.pipeline.analyse import analyse
from cohort.pipeline.settings import Settings
from cohort.pipeline.steps import Steps
from cohort.storage.tables.columns import GLOBAL_INDICES
from cohort.synthetic.cuts import cut
from cohort.synthetic.phantom import Phantom
from tests.pretend_gpu import CUDA, PretendGpu

SETTINGS = Settings(device="cpu", precision="float32")
MOST_PASSES, MOST_WAITS = 6, 8


def loaded():
    return loading.load_models.__wrapped__(SETTINGS, SETTINGS.provenance()["method"])


@pytest.fixture(scope="module")
def on_device():
    """The models, and a count of the passes through each network."""
    with pytest.MonkeyPatch.context() as patch, PretendGpu():
        patch.setattr(loading, "choose_device", lambda *_: CUDA)
        models = loaded()
    passes = Counter()
    for name, runner in networks_in(models):
        runner.network.register_forward_hook(lambda *_, name=name: passes.update([name]))
    return models, passes


def test_the_stand_in_keeps_cudas_rules():
    with PretendGpu() as gpu:
        there = torch.ones(3).to(CUDA) * 2
        with pytest.raises(RuntimeError, match="on the device and on the host"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="NumPy"):
            there[1:].numpy()
        assert there.device == CUDA and gpu.waits == 0
        assert there.cpu().numpy().sum() == there.sum().item() == 6 and gpu.waits == 2


def test_a_whole_visit_takes_few_passes_and_few_waits(on_device):
    (models, passes), scan = on_device, Scan(Phantom.random(0).image(50)[0], ())
    passes.clear()
    with PretendGpu() as gpu:
        analysis = analyse(scan, Steps(models))
    assert not analysis.findings
    assert 0 < passes.total() <= MOST_PASSES and 0 < gpu.waits <= MOST_WAITS


def test_a_completed_visit_has_the_cpus_values(on_device):
    (models, _), scan = on_device, Scan(cut(Phantom.random(0).image(6)[0], slice(3, None)), ())
    with PretendGpu():
        indices = analyse(scan, Steps(models)).indices
    on_cpu = analyse(scan, Steps(loaded())).indices
    assert indices["basal_slices_imputed"] == on_cpu["basal_slices_imputed"] > 0
    for column in GLOBAL_INDICES:
        assert indices[column.name] == pytest.approx(on_cpu[column.name], rel=1e-3)
