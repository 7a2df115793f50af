"""The one network design behind the locator and the segmenter."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

PIXELS_PER_CELL = 4


@dataclass(frozen=True)
class Design:
    """A U-Net's size, and the pixels it was made for."""

    widths: tuple[int, ...]
    outputs: int
    pixel_mm: float

    @property
    def stride(self) -> int:
        """Image sides must be multiples of this."""
        return int(2 ** len(self.widths))


class Block(nn.Module):
    """Convolution, batch normalisation, ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, images: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(images)), inplace=True)

    def fold(self) -> None:
        """Merge the normalisation into the convolution, for inference."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv, self.norm = nn.utils.fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class UNet(nn.Module):
    """(batch, 3 slices, row, column) to (batch, outputs, row, column).

    Every convolution runs at half resolution or less, where a CPU isn't waiting for memory;
    the head predicts each cell's four pixels apart, which keeps the edges sharp.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        first, *deeper = design.widths
        steps = list(pairwise(design.widths))
        self.down = nn.ModuleList(
            [nn.Sequential(Block(3, first, kernel=4, stride=2), Block(first, first))]
            + [nn.Sequential(Block(fine, coarse, stride=2), Block(coarse, coarse)) for fine, coarse in steps]
        )
        self.narrow = nn.ModuleList(Block(coarse, fine, kernel=1) for fine, coarse in steps)
        self.up = nn.ModuleList(
            [nn.Sequential(Block(first, first), Block(first, first))]
            + [Block(width, width) for width in deeper[:-1]]
        )
        self.head = nn.Conv2d(first, PIXELS_PER_CELL * design.outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            images = level(images)
            skips.append(images)
        for level_index in reversed(range(len(self.up))):
            coarse = functional.interpolate(self.narrow[level_index](images), scale_factor=2.0)
            images = self.up[level_index](coarse + skips[level_index])
        return functional.pixel_shuffle(self.head(images), 2)
