"""Choosing and using devices. Nothing here runs on a GPU: stand-ins answer for torch.cuda and the driver."""

import json
import os
import subprocess
import sys
import threading
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import torch
from distributed import Client, LocalCluster, get_worker

from cohort.execution import gpus, local
from cohort.execution.cluster import CPU, GPU, workers_with
from cohort.execution.dispatch import Context, run_jobs
from cohort.execution.jobs import plan_jobs
from cohort.pipeline import models
from cohort.pipeline.devices import choose_device
from cohort.pipeline.settings import Settings
from cohort.storage.errors import UsageError
from cohort.storage.inputs.discovery import discover
from cohort.storage.store.folder import Store

OLD_DRIVER = "CUDA initialization: The NVIDIA driver on your system is too old (found version 11040)."
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
IN_THIS_PROCESS = {"processes": False, "host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
IN_THIS_PROCESS |= {"scheduler_kwargs": local.NO_DASHBOARD}


@pytest.fixture
def three_gpus(monkeypatch):
    """torch counts three. Returns those that it is told to make current."""
    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    return current


@pytest.fixture
def surveyed_here(monkeypatch):
    monkeypatch.setattr(gpus, "survey_apart", lambda: gpus.survey_gpus(dict(os.environ)))


def test_an_old_driver_is_named_and_its_gpu_left_out(surveyed_here, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn(OLD_DRIVER, stacklevel=1))
    assert gpus.usable_gpus("auto") == []
    assert "driver on your system is too old" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"(?s)sees no GPU.*too old"):
        gpus.usable_gpus("cuda")


@pytest.mark.parametrize("fault", [NO_KERNEL, "CUDA error: out of memory"])
def test_a_gpu_that_cannot_compute_is_left_out(fault, three_gpus, surveyed_here, monkeypatch, capsys):
    def ones(*shape, device):
        if device == "cuda:1":
            raise torch.AcceleratorError(f"{fault}\nCompile with TORCH_USE_CUDA_DSA")
        return torch.full(shape, 1.0)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2,GPU-9a")
    assert gpus.usable_gpus("cuda") == ["5", "GPU-9a"]
    assert f"GPU 2: {fault}\n" in capsys.readouterr().err


def test_float32_is_not_tf32_and_the_chosen_gpu_becomes_the_current_one(three_gpus):
    assert [choose_device("auto", 2)] == three_gpus == [torch.device("cuda:2")]
    assert "tf32" not in (torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 MiB"), "GPU 1 has too little free"),
        (torch.AcceleratorError("CUDA error: out of memory"), "GPU 1 has too little free"),
        (torch.AcceleratorError(NO_KERNEL), "GPU 1 failed while loading"),
        (RuntimeError("Error(s) in loading state_dict for UNet"), "not the model that it is named for"),
    ],
)
def test_a_fault_of_the_gpu_is_not_blamed_on_the_weights(error, message, three_gpus, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(torch.nn.Module, "to", fail)
    settings = Settings(device="cuda", precision="float32")
    with pytest.raises(UsageError, match=message):
        models.load_models(settings, settings.provenance()["method"], 1)


def test_a_users_workers_spread_over_the_gpus_and_a_lost_ones_is_taken_again(three_gpus, monkeypatch):
    def gpu_of(name):
        worker = cluster.workers[name].address
        return client.submit(
            lambda: gpus.gpu_index.__wrapped__(get_worker(), "auto"), workers=worker, pure=False
        ).result()

    with (
        LocalCluster(n_workers=4, **IN_THIS_PROCESS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert [gpu_of(name) for name in (0, 1, 0)] == [0, 1, 0]
        client.retire_workers([cluster.workers[0].address])
        assert gpu_of(2) == 0
        # `dask cuda worker` has put each worker's own GPU first.
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,0")
        assert gpu_of(3) == 0


def test_a_users_gpu_worker_with_an_old_driver_stops_the_run(three_gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with (
        LocalCluster(n_workers=1, resources={"GPU": 1}, **IN_THIS_PROCESS) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(UsageError, match="is labelled GPU, but torch can't use its GPU"),
    ):
        client.submit(lambda: gpus.gpu_index.__wrapped__(get_worker(), "auto")).result()


def test_without_dask_cuda_one_worker_sees_each_gpu_and_segments_for_the_rest(
    finished, tmp_path, monkeypatch
):
    """Both kinds compute on the CPU here; the labels and the split are those of a GPU run."""
    monkeypatch.setattr(local, "usable_gpus", lambda device: ["2"])
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    store, settings = Store.create(tmp_path), Settings()
    jobs = plan_jobs(discover(finished[0]).sources, store, settings.provenance()["method"])
    with local.local_cluster(1, "auto") as cluster:
        list(run_jobs(cluster, jobs, Context(store, settings, 120)))
        workers = cluster.client.run(
            lambda dask_worker: (
                os.environ["CUDA_VISIBLE_DEVICES"],
                dask_worker.state.total_resources,
                sum("gpu-lane" in each.name for each in threading.enumerate()),
            )
        )
        assert len(workers) == 2, cluster.client.get_events("all")
    feeder, gpu = sorted(workers.values())
    assert feeder == ("", {"CPU": 1}, 0) and gpu[:2] == ("2", {"GPU": 1}) and gpu[2] >= 1
    assert [record.indices for record in store.records()] == [
        record.indices for record in Store.open(finished[1]).records()
    ]


def test_a_visit_outlives_its_gpu_worker_and_needs_no_shared_folder(finished, tmp_path, monkeypatch):
    """The GPU's worker is killed after the first visit. The images then travel as to another machine."""
    monkeypatch.setattr(local, "usable_gpus", lambda device: ["0"])
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    store, settings = Store.create(tmp_path), Settings()
    first, second, _ = plan_jobs(discover(finished[0]).sources, store, settings.provenance()["method"])
    with local.local_cluster(1, "auto") as cluster:
        client, context = cluster.client, Context(store, settings, 300)
        assert list(run_jobs(cluster, [first], context)) == ["ok"]
        (gpu,), feeders = workers_with(client, GPU), workers_with(client, CPU)
        assert not client.run(lambda dask_worker: list(Path(dask_worker.local_directory).glob("parcel*")))[
            gpu
        ]
        client.run(lambda: setattr(os, "access", lambda *_, **__: False), workers=feeders)
        psutil.Process(client.run(os.getpid)[gpu]).kill()
        assert list(run_jobs(cluster, [second], replace(context, offload=True))) == ["ok"]
    name = second.record.name
    assert store.read_record(name).indices == Store.open(finished[1]).read_record(name).indices


WITH_DASK_CUDA = """
import json, os, sys, threading
from cohort.execution import local
from cohort.execution.dispatch import Context, run_jobs
from cohort.execution.jobs import plan_jobs
from cohort.pipeline.settings import Settings
from cohort.storage.inputs.discovery import discover
from cohort.storage.store.folder import Store

def describe(dask_worker):
    first_gpu = os.environ["CUDA_VISIBLE_DEVICES"].partition(",")[0]
    from_dask_cuda = any(name.startswith("CPUAffinity") for name in dask_worker.plugins)
    return [dask_worker.address[:15], *dask_worker.state.total_resources, first_gpu, from_dask_cuda]

with local.local_cluster(1, "auto") as cluster:
    print(json.dumps(sorted(cluster.client.run(describe).values())))
local.usable_gpus = lambda device: ["0", "2"]
store, settings = Store.create(sys.argv[2]), Settings()
jobs = plan_jobs(discover(sys.argv[1]).sources, store, settings.provenance()["method"])
with local.local_cluster(1, "auto") as cluster:
    list(run_jobs(cluster, jobs, Context(store, settings, 120)))
    print(json.dumps(sorted(cluster.client.run(describe).values())))
    lanes_used = cluster.client.run(lambda: sum("gpu-lane" in each.name for each in threading.enumerate()))
    print(sum(lanes_used.values()))
"""


@pytest.mark.skipif(not find_spec("dask_cuda"), reason="the `gpu` extra is not installed")
@pytest.mark.skipif(torch.cuda.is_available(), reason="the real driver would answer torch")
def test_dask_cuda_starts_a_private_worker_for_each_gpu_that_torch_can_use(finished, tmp_path):
    """The driver's stand-in counts three GPUs. At first torch can use none of them, and then two."""
    path = os.pathsep.join([str(Path(__file__).with_name("driver")), *sys.path])
    command = [sys.executable, "-c", WITH_DASK_CUDA, finished[0], tmp_path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, timeout=300)
    with_none, with_two, lanes_used = map(json.loads, printed.splitlines())
    feeder = ["tls://127.0.0.1", "CPU", "", False]
    assert with_none == [feeder]
    assert with_two == [feeder, ["tls://127.0.0.1", "GPU", "0", True], ["tls://127.0.0.1", "GPU", "2", True]]
    assert lanes_used >= 1
    assert [record.indices for record in Store.open(tmp_path).records()] == [
        record.indices for record in Store.open(finished[1]).records()
    ]
