"""Giving training crops another scanner's look, and the faults of single slices.

Random numbers are drawn on the images' device, as a GPU would have to wait for each one from the CPU.
"""

import torch
from torch import Tensor
from torch.nn import functional

GHOST_PIXELS = 30


def smooth_noise(shape: tuple[int, ...], knots: int, side: int, like: Tensor) -> Tensor:
    """(*shape, side, side) Gaussian fields that vary over side / knots pixels."""
    identity = torch.eye(knots, device=like.device)[None, None]
    spread: Tensor = functional.interpolate(identity, (side, knots), mode="bicubic")[0, 0]
    return spread @ torch.randn(*shape, knots, knots, device=like.device) @ spread.T


def blurred(images: Tensor) -> Tensor:
    """Two means of 2 × 2 pixels make the binomial filter 1, 2, 1."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    return functional.avg_pool2d(functional.avg_pool2d(padded, 2, stride=1), 2, stride=1)


def restyle(images: Tensor) -> Tensor:
    """Give (n, 3, row, column) images another scanner's look."""
    count, _, side, _ = images.shape

    def some(chance: float, most: float) -> Tensor:
        """For each image, with that chance, an amount up to `most`; else 0."""
        amount, draw = torch.rand(2, count, 1, 1, 1, device=images.device).unbind()
        return most * amount * (draw < chance)

    coil_shading = (smooth_noise((count, 1), 4, side, images) * some(0.7, 0.45)).exp()
    images = images * coil_shading
    images = images / images.mean((2, 3), keepdim=True).clamp(min=1e-6)
    gamma = (some(0.8, 0.45) - some(0.8, 0.45)).exp()
    images = (images + 1e-6) ** gamma
    clipped = images.clamp(max=1.8 + some(1, 2))  # As in images saved with 8 bits.
    images = torch.where(some(0.15, 1) > 0, clipped, images)
    images = torch.lerp(images, blurred(images), some(0.4, 1.2) - some(0.2, 0.8))
    images = (images + torch.randn_like(images) * some(0.4, 0.14)).abs()
    return torch.lerp(images, blurred(images), some(0.25, 1))  # Coarse pixels blur the noise too.


def strengths(images: Tensor) -> Tensor:
    """From 0 to 1, for each of the (..., row, column) images."""
    return torch.rand(*images.shape[:-2], 1, 1, device=images.device)


def rolled(images: Tensor, most_pixels: int) -> Tensor:
    return images.roll(torch.randint(-most_pixels, most_pixels + 1, (2,)).tolist(), (-2, -1))


def noisy(images: Tensor, _blood: Tensor) -> Tensor:
    spread = 0.35 * strengths(images) * images.mean((-2, -1), keepdim=True)
    return (images + spread * torch.randn_like(images)).abs()


def ghosted(images: Tensor, blood: Tensor) -> Tensor:
    """Fast blood is repeated along the phase-encoding direction."""
    ghosts = rolled(images * blood, GHOST_PIXELS) - rolled(images * blood, GHOST_PIXELS)
    return (images + 0.3 * strengths(images) * ghosts).abs()


def with_flow_voids(images: Tensor, blood: Tensor) -> Tensor:
    """Between ED and ES, blood that flows through the slice darkens in patches."""
    patches = smooth_noise(images.shape[:-2], 14, images.shape[-1], images).clamp(0, 1.5)
    return images * (1 - 0.35 * strengths(images) * patches * blood)


def banded(images: Tensor, _blood: Tensor) -> Tensor:
    """The dark band that balanced sequences show where the field is off resonance."""
    field = smooth_noise(images.shape[:-2], 3, images.shape[-1], images)
    return images * (1 - 0.7 * strengths(images) * (-((field / 0.12) ** 2)).exp())


ARTEFACTS = (noisy, ghosted, with_flow_voids, banded)


def spoilt(trios: Tensor, blood: Tensor, share: float) -> Tensor:
    """Each slice of the (n, 3, row, column) trios had its own breath-hold, so a share get faults of their own.

    blood: (n, row, column) where each trio's cavities are.
    """
    images, slices_each = trios.flatten(0, 1).clone(), trios.shape[1]
    if count := round(share * len(images) / len(ARTEFACTS)):
        chosen = torch.rand(len(images), device=images.device).argsort().split(count)
        for artefact, indices in zip(ARTEFACTS, chosen, strict=False):
            images[indices] = artefact(images[indices], blood[indices // slices_each])
    return images.view_as(trios)
