"""A stand-in for CUDA on a machine without it. It computes on the CPU, and keeps CUDA's rules.

Memory that was moved to the device, or computed there, is marked. An operation that mixes marked and unmarked
tensors raises, as does handing a marked one to NumPy. Each time that the host reads the device is counted.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__"}
SIZED_BY_VALUES = {"nonzero", "argwhere", "unique", "masked_select", "inverse"}
INDEXING = {"__getitem__", "__setitem__"}
ONLY_ON_HOST = {"numpy", "__array__"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "is_on_device", False)


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def marked(values):
    for tensor in tensors_in(values):
        tensor.untyped_storage().is_on_device = True
    return values


def device_named(values):
    """The device that some arguments ask for, if any."""
    for value in values:
        if isinstance(value, Tensor):
            return CUDA if is_on_device(value) else CPU
        if isinstance(value, torch.device | str):
            return torch.device(value)
    return None


class PretendGpu(TorchFunctionMode):
    """waits: how often the host has had to wait for a result from the device."""

    def __init__(self):
        super().__init__()
        self.waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if function == Tensor.device.__get__:
            return device_named(args)
        if function == Tensor.is_cuda.__get__:
            return is_on_device(args[0])
        if name in MAY_MIX:
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            target = CPU if name == "cpu" else device_named([*args[1:], *kwargs.values()])
            return self.moved(args[0], self.on_cpu(function, args, kwargs), target)

        tensors = tensors_in([args, kwargs])
        asked = device_named([kwargs.get("device")])
        if not any(map(is_on_device, tensors)):
            result = self.on_cpu(function, args, kwargs)
            return marked(tree_map(copied, result)) if asked and asked.type == "cuda" else result
        self.check(name, args, tensors)
        result = self.on_cpu(function, args, kwargs)
        return result if asked == CPU else marked(result)

    def check(self, name, args, tensors):
        """Of an operation on a tensor that is on the device. Single numbers and indices may be on the host."""
        if name in ONLY_ON_HOST:
            raise TypeError("can't convert a tensor on the device to NumPy")
        must_be_there = tensors[:1] if name in INDEXING else [each for each in tensors if each.ndim]
        if not all(map(is_on_device, must_be_there)):
            raise RuntimeError(f"{name} was given tensors on the device and on the host")
        has_mask = name == "__getitem__" and any(each.dtype == torch.bool for each in tensors_in(args[1:]))
        self.waits += name in READS | SIZED_BY_VALUES or has_mask

    def on_cpu(self, function, args, kwargs):
        args, kwargs = tree_map(
            lambda each: CPU if is_cuda_device(each) else each, (args, kwargs), is_leaf=is_size
        )
        return function(*args, **kwargs)

    def moved(self, source, converted, target):
        was_there = is_on_device(source)
        goes_there = target.type == "cuda" if target else was_there
        self.waits += was_there and not goes_there
        result = converted if was_there == goes_there else converted.clone()
        return marked(result) if goes_there else result


def copied(value):
    return value.clone() if isinstance(value, Tensor) else value


def is_size(value):
    return isinstance(value, torch.Size)


def is_cuda_device(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")
