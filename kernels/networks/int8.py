"""A U-Net in 8-bit integers, run by ONNX Runtime: on a CPU, faster than torch's floats.

It is exported from the torch network when first used, so it serves any weights. It needs no sample images
either, as each batch normalisation says how large its outputs get.
"""

import os
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor, nn

from cohort.kernels.networks.unet import Block, UNet

# Its builds report to their maker unless this is set before they start. The product opens no such connection.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

OPSET, IR_VERSION = 19, 10
CHANNELS_LAST, CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
TOP_LEVEL = 255
# Weights keep to 7 bits. With 8, processors without VNNI overflow, and would get other results than the rest.
TOP_WEIGHT_LEVEL = 63
INPUT_RANGE_SD = (-3.5, 6.5)  # Of standardised images.
REACH_SD = 6.0  # Beyond this, a normalised feature is clipped.
SUM_SHARE = 0.7  # Two features that are added seldom peak together.


class Quantised(NamedTuple):
    """A tensor of the graph, whose values are its `levels` times `step`. means: (channel,) as expected over images."""

    name: str
    levels: str
    step: float
    means: Tensor


def kernel_levels(exact: Tensor) -> Tensor:
    """Whole numbers near (output, input, row, column) ones, with each kernel's sum as near to its own as can be.

    Neighbouring pixels are much alike, so the error of that sum is most of what rounding does to the output.
    """
    levels = exact.flatten(2).round()
    errors = levels - exact.flatten(2)
    excess = errors.sum(2, keepdim=True).round()
    nearness_to_tie = (-errors * excess.sign()).argsort(dim=2, stable=True).argsort(dim=2)
    return (levels - excess.sign() * (nearness_to_tie < excess.abs())).view_as(exact)


def means_after_relu(norm: nn.BatchNorm2d) -> Tensor:
    """(channel,) if each normalised feature is Gaussian."""
    spread, unit = norm.weight.abs() + 1e-9, torch.distributions.Normal(0, 1)
    means: Tensor = spread * unit.log_prob(norm.bias / spread).exp() + norm.bias * unit.cdf(
        norm.bias / spread
    )
    return means


class Graph:
    """An ONNX graph in the form that ONNX Runtime fuses into integer kernels: floats, rounded after each step."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def rounded(self, name: str, step: float, means: Tensor, zero_level: int = 0) -> Quantised:
        """Rounding to unsigned levels from 0 is a ReLU too."""
        scale = np.float32(step), np.uint8(zero_level)
        levels = self.node("QuantizeLinear", name, *scale)
        return Quantised(self.node("DequantizeLinear", levels, *scale), levels, step, means)

    def doubled(self, features: Quantised) -> Quantised:
        """Each pixel repeated across, then each row down. That is several times as fast as `Resize`."""
        scale = np.float32(features.step), np.uint8(0)
        pixels = self.node("Transpose", features.levels, perm=CHANNELS_LAST)
        across = self.node("Concat", pixels, pixels, axis=3)
        shape = self.node("Mul", self.node("Shape", pixels), np.array([1, 2, 2, 1], np.int64))
        both_ways = self.node("Reshape", self.node("Concat", across, across, axis=2), shape)
        levels = self.node("Transpose", both_ways, perm=CHANNELS_FIRST)
        return features._replace(name=self.node("DequantizeLinear", levels, *scale), levels=levels)

    def by_channel(self, levels: Tensor, steps: Tensor) -> str:
        zeros = levels.new_zeros(len(steps))
        return self.node("DequantizeLinear", levels.numpy(), steps.numpy(), zeros.numpy(), axis=0)


class Exporter:
    """Takes the steps of `UNet.forward`, and writes each into `onnx`.

    torch's tracers would patch every module while they work, and so fail a visit on another thread.
    """

    def __init__(self, network: UNet) -> None:
        self.network, self.onnx = network, Graph()

    def cells(self, features: Quantised) -> str:
        network, skips = self.network, []
        for level in network.down:
            features = self.blocks(level, features)
            skips.append(features)
        for index in reversed(range(len(network.up))):
            coarse = self.onnx.doubled(self.blocks(network.narrow[index], features))
            features = self.blocks(network.up[index], self.added(coarse, skips[index]))
        # The head stays in floats, as a score decides an edge to a fraction of a level.
        pixels, head = self.onnx.node("Transpose", features.name, perm=CHANNELS_LAST), network.head
        assert head.bias is not None
        sums = self.onnx.node("MatMul", pixels, head.weight[:, :, 0, 0].T.numpy())
        return self.onnx.node("Add", sums, head.bias.numpy())

    def blocks(self, level: nn.Module, features: Quantised) -> Quantised:
        for module in level.modules():
            if isinstance(module, Block):
                features = self.block(module, features)
        return features

    def block(self, block: Block, features: Quantised) -> Quantised:
        assert isinstance(block.norm, nn.BatchNorm2d)
        top = float((block.norm.bias + REACH_SD * block.norm.weight.abs()).max())
        conv = nn.utils.fuse_conv_bn_eval(block.conv, block.norm)
        assert conv.bias is not None
        steps = conv.weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-6) / TOP_WEIGHT_LEVEL
        levels = kernel_levels(conv.weight / steps).clamp(-TOP_WEIGHT_LEVEL, TOP_WEIGHT_LEVEL)
        # What the rounded weights add on average would shift every edge, and so bias every volume.
        bias = conv.bias - (levels * steps - conv.weight).sum((2, 3)) @ features.means
        bias_steps = steps.flatten() * features.step
        weights = self.onnx.by_channel(levels.to(torch.int8), steps.flatten())
        biases = self.onnx.by_channel((bias / bias_steps).round().to(torch.int32), bias_steps)
        sums = self.onnx.node(
            "Conv", features.name, weights, biases, strides=conv.stride, pads=2 * conv.padding
        )
        return self.onnx.rounded(sums, top / TOP_LEVEL, means_after_relu(block.norm))

    def added(self, first: Quantised, second: Quantised) -> Quantised:
        step = max(first.step, second.step, SUM_SHARE * (first.step + second.step))
        sums = self.onnx.node("Add", first.name, second.name)
        return self.onnx.rounded(sums, step, first.means + second.means)

    @torch.no_grad()
    def model(self) -> ModelProto:
        """It takes the images and gives the cells with their channels last."""
        low, high = INPUT_RANGE_SD
        step = (high - low) / TOP_LEVEL
        images = self.onnx.node("Transpose", "images", perm=CHANNELS_FIRST)
        scores = self.cells(self.onnx.rounded(images, step, torch.zeros(3), round(-low / step)))
        inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["image", "row", "column", 3])]
        outputs = [helper.make_tensor_value_info(scores, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.onnx.nodes, "unet", inputs, outputs, self.onnx.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


class Int8UNet(nn.Module):
    """Called as the U-Net is, on one thread."""

    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)

    @cached_property
    def session(self) -> Any:
        """Made at the first call: many runs never need the long axis's, and those with a GPU need none."""
        onnxruntime.disable_telemetry_events()  # Windows has a second kind.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = Exporter(self.network).model().SerializeToString()
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def forward(self, images: Tensor) -> Tensor:
        (cells,) = self.session.run(None, {"images": images.permute(CHANNELS_LAST).contiguous().numpy()})
        return spread_cells(torch.from_numpy(cells))


def spread_cells(cells: Tensor) -> Tensor:
    """`pixel_shuffle` of (image, row, column, 4 × output) floats. Moving them in pairs is five times as fast."""
    images, rows, columns, _ = cells.shape
    pairs = cells.view(torch.int64).view(images, rows, columns, -1, 2)
    return (
        pairs.permute(0, 3, 1, 4, 2).contiguous().view(torch.float32).view(images, -1, 2 * rows, 2 * columns)
    )
