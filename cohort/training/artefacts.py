"""Giving training crops another scanner's look, and the faults of single slices."""

import torch
from torch import Tensor
from torch.nn import functional

BREATH_HOLD_PIXELS = 5
GHOST_PIXELS = 30


def smooth_noise(shape: tuple[int, int], knots: int, side: int, like: Tensor) -> Tensor:
    """(*shape, side, side) Gaussian fields that vary over side / knots pixels."""
    spread: Tensor = functional.interpolate(torch.eye(knots)[None, None], (side, knots), mode="bicubic")
    spread = spread[0, 0].to(like)
    return spread @ torch.randn(*shape, knots, knots, device=like.device) @ spread.T


def restyle(images: Tensor) -> Tensor:
    """Give (n, 3, row, column) images another scanner's look."""
    count, _, side, _ = images.shape

    def some(chance: float, high: float) -> Tensor:
        return (torch.rand(count, 1, 1, 1) * high * (torch.rand(count, 1, 1, 1) < chance)).to(images)

    images = images * (smooth_noise((count, 1), 4, side, images) * some(0.7, 0.45)).exp()
    images = images / images.mean((2, 3), keepdim=True).clamp(min=1e-6)
    images = (images + 1e-6) ** (some(0.8, 0.45) - some(0.8, 0.45)).exp()
    clipped = images.clamp(max=1.8 + some(1, 2))  # As in images saved with 8 bits.
    images = torch.where(some(0.15, 1) > 0, clipped, images)
    taps = images.new_tensor([0.25, 0.5, 0.25])
    blurred = functional.conv2d(images, torch.outer(taps, taps).expand(3, 1, 3, 3), padding=1, groups=3)
    images = torch.lerp(images, blurred, some(0.4, 1.2) - some(0.2, 0.8))
    return (images + torch.randn_like(images) * some(0.4, 0.12)).abs()


def rolled(image: Tensor, most_pixels: int) -> Tensor:
    return image.roll(torch.randint(-most_pixels, most_pixels + 1, (2,)).tolist(), (0, 1))


def noisy(image: Tensor, _blood: Tensor) -> Tensor:
    return (image + torch.randn_like(image) * image.mean() * 0.35 * torch.rand(())).abs()


def ghosted(image: Tensor, blood: Tensor) -> Tensor:
    """Fast blood is repeated along the phase-encoding direction."""
    ghosts = rolled(image * blood, GHOST_PIXELS) - rolled(image * blood, GHOST_PIXELS)
    return (image + 0.3 * torch.rand(()) * ghosts).abs()


def with_flow_voids(image: Tensor, blood: Tensor) -> Tensor:
    """Between ED and ES, blood that flows through the slice darkens in patches."""
    patches = smooth_noise((1, 1), 14, len(image), image)[0, 0].clamp(0, 1.5)
    return image * (1 - 0.35 * torch.rand(()) * patches * blood)


def banded(image: Tensor, _blood: Tensor) -> Tensor:
    """The dark band that balanced sequences show where the field is off resonance."""
    field = smooth_noise((1, 1), 3, len(image), image)[0, 0]
    return image * (1 - 0.7 * torch.rand(()) * (-((field / 0.12) ** 2)).exp())


ARTEFACTS = (noisy, ghosted, with_flow_voids, banded)


def spoil(trio: Tensor, blood: Tensor, chance: float) -> None:
    """Each of the (3, row, column) slices had its own breath-hold, so each may have its own faults."""
    for index in range(len(trio)):
        if torch.rand(()) < chance:
            trio[index] = ARTEFACTS[int(torch.randint(len(ARTEFACTS), ()))](trio[index], blood)
        if index != 1 and torch.rand(()) < chance:
            trio[index] = rolled(trio[index], BREATH_HOLD_PIXELS)
