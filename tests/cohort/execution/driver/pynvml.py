"""A stand-in for NVIDIA's management library, as Dask and dask-cuda use it. It has three idle GPUs."""

from types import SimpleNamespace

GPUS, GPU_BYTES = 3, 80 * 2**30
NVML_DEVICE_MIG_DISABLE, NVML_DEVICE_MIG_ENABLE = 0, 1


class NVMLError(Exception):
    pass


ANSWERS = {
    "nvmlInit": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: "580.65",
    "nvmlDeviceGetCount": lambda: GPUS,
    "nvmlDeviceGetHandleByIndex": int,
    "nvmlDeviceGetIndex": int,
    "nvmlDeviceGetUUID": lambda gpu: f"GPU-{gpu}",
    "nvmlDeviceGetName": lambda gpu: "stand-in",
    "nvmlDeviceGetMigMode": lambda gpu: [NVML_DEVICE_MIG_DISABLE] * 2,
    "nvmlDeviceIsMigDeviceHandle": lambda gpu: False,
    "nvmlDeviceGetCpuAffinity": lambda gpu, words: [2**64 - 1] * words,
    "nvmlDeviceGetMemoryInfo": lambda gpu: SimpleNamespace(total=GPU_BYTES, used=0),
    "nvmlDeviceGetUtilizationRates": lambda gpu: SimpleNamespace(gpu=0),
    "nvmlDeviceGetComputeRunningProcesses": lambda gpu: [],
}


def __getattr__(name):
    if name.startswith("NVMLError_"):
        return NVMLError
    if name in ANSWERS:
        return ANSWERS[name]
    raise AttributeError(name)
