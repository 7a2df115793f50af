"""Making the long-axis training labels again: python -m cohort.training.atrial_labels FOUR_CHAMBER.zip FOLDER

The Bowl's four-chamber frames come with an LV cavity only. Segment Anything 2.1 draws the other chambers
from the prompts in atrial_prompts.tsv. They are model-labelled, and no expert has checked them.

Prompts are (x, y) pixels of an upright crop of each frame, which has the apex at the top and the right heart
on the left. This needs the `transformers` package, which nothing else does.
"""

import sys
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import unit
from cohort.kernels.values import Array, Cine
from cohort.storage.inputs.labelled import is_held_out
from cohort.storage.inputs.nifti import write_nifti

PROMPTS = Path(__file__).with_name("atrial_prompts.tsv")
MODEL = "facebook/sam2.1-hiera-tiny"
MODEL_SIDE = 448  # Under half its usual input, which is ample for these crops and several times as fast.
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIDE, VALVE_XY = 176, np.array([108, 100])
Y, X = np.indices((SIDE, SIDE))
PIXEL_MM = 1.15  # The frames have no geometry. This is about right for adults.
BLOOD_GREY = 185
# Whatever is narrower than this share of a chamber's width is cut off: veins and the appendage.
LEAST_WIDTH = {Chamber.LA: 0.65, Chamber.RA: 0.55, Chamber.RV: 0.15}
SEPTUM_PIXELS, SEPTUM_GREY_SHARE = 13, 0.68

Drawer = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class Prompt:
    """to_frame: (2, 3) from the crop to the frame. Hinges are (2, 2), and boxes (left, top, right, bottom)."""

    to_frame: Array
    lv_length: float
    mitral: Array
    tricuspid: Array
    boxes: dict[Chamber, Array]

    @classmethod
    def of(cls, row: pd.Series[str]) -> Prompt:
        def numbers(column: str) -> Array:
            return np.array(row[column].split(), float)

        boxes = {chamber: numbers(f"{chamber.name.lower()}_box") for chamber in LEAST_WIDTH}
        mitral, tricuspid = numbers("mitral").reshape(2, 2), numbers("tricuspid").reshape(2, 2)
        return cls(numbers("to_frame").reshape(2, 3), float(row["lv_length"]), mitral, tricuspid, boxes)


class SegmentAnything:
    def __init__(self, device: torch.device) -> None:
        transformers = import_module("transformers")
        config = transformers.Sam2Config.from_pretrained(MODEL)
        config.prompt_encoder_config.image_size = MODEL_SIDE
        config.vision_config.backbone_feature_sizes = [[MODEL_SIDE // step] * 2 for step in (4, 8, 16)]
        self.model = transformers.Sam2Model.from_pretrained(MODEL, config=config).eval().to(device)
        self.device = device

    @torch.inference_mode()
    def __call__(self, crop: Array, points: Array, boxes: Array) -> Array:
        """(object, row, column) chances. Each object's first point is inside it, and the others are outside."""
        grey = cv2.resize(crop, (MODEL_SIDE, MODEL_SIDE), interpolation=cv2.INTER_CUBIC) / 255
        colours = np.moveaxis((grey[..., None] - IMAGENET_MEAN) / IMAGENET_SPREAD, -1, 0)
        is_inside = np.zeros(points.shape[:2])
        is_inside[:, 0] = 1

        def batch_of_one(values: Array) -> Tensor:
            return torch.tensor(values[None], dtype=torch.float32, device=self.device)

        drawn = self.model(
            pixel_values=batch_of_one(colours),
            input_points=batch_of_one(points * MODEL_SIDE / SIDE),
            input_labels=batch_of_one(is_inside).long(),
            input_boxes=batch_of_one(boxes * MODEL_SIDE / SIDE),
        )
        scores = torch.nn.functional.interpolate(drawn.pred_masks[0], crop.shape, mode="bilinear")
        return np.asarray(scores.sigmoid().mean(1).cpu())


def with_disc(region: Array, operation: int, radius: int) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return cv2.morphologyEx(region.astype(np.uint8), operation, disc) > 0


def largest_part(region: Array) -> Array:
    parts, count = ndimage.label(region)
    return (
        np.asarray(ndimage.binary_fill_holes(parts == 1 + np.bincount(parts[region])[1:].argmax()))
        if count
        else region
    )


def tidied(chances: Array, chamber: Chamber, hinges: Array, box: Array, taken: Array) -> Array:
    """One whole shape inside the box, cut straight at its valve, without narrow branches."""
    start, stop = hinges
    inward = unit(np.array([start[1] - stop[1], stop[0] - start[0]]))
    inward *= np.sign(inward[1]) * (-1 if chamber == Chamber.RV else 1)
    on_its_side = (X - start[0]) * inward[0] + (Y - start[1]) * inward[1] > 0
    in_box = (box[0] - 2 <= X) & (box[2] + 2 >= X) & (box[1] - 2 <= Y) & (box[3] + 1 >= Y)
    # A plug across the valve keeps the corners at the hinges, which the smoothing would round off.
    plug, quarter = np.zeros((SIDE, SIDE), np.uint8), (stop - start) / 4
    corners = [
        start - 8 * inward,
        stop - 8 * inward,
        stop,
        stop - quarter + 5 * inward,
        start + quarter + 5 * inward,
        start,
    ]
    cv2.fillConvexPoly(plug, np.rint(corners).astype(np.int32), 1)

    region = (cv2.GaussianBlur(chances, (0, 0), 1.2) > 0.45) & in_box & on_its_side
    region = with_disc(largest_part((region | (plug > 0)) & ~(taken & on_its_side)), cv2.MORPH_CLOSE, 3)
    radius = max(2, round(LEAST_WIDTH[chamber] * ndimage.distance_transform_edt(region).max()))
    region = with_disc(region, cv2.MORPH_OPEN, radius) | (plug > 0)
    return largest_part(
        (cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1.3) > 0.5) & on_its_side & ~taken
    )


def crop_chambers(crop: Array, lv: Array, prompt: Prompt, draw: Drawer) -> dict[Chamber, Array]:
    boxes = prompt.boxes
    in_la, in_ra = (boxes[atrium].reshape(2, 2).mean(0) for atrium in (Chamber.LA, Chamber.RA))
    in_lv, in_rv = VALVE_XY - [0, 0.35 * prompt.lv_length], prompt.tricuspid.mean(0) + np.array([4, -14])
    points = np.array([[in_la, in_ra, in_lv], [in_ra, in_la, in_lv], [in_rv, in_la, in_lv]])
    la_chances, ra_chances, rv_chances = draw(crop, points, np.array(list(boxes.values())))

    ra = tidied(ra_chances, Chamber.RA, prompt.tricuspid, boxes[Chamber.RA], lv)
    la = tidied(la_chances, Chamber.LA, prompt.mitral, boxes[Chamber.LA], lv | ra)
    la = largest_part(with_disc(la | lv, cv2.MORPH_CLOSE, 2) & ~lv & ~ra)  # No gap is left at the valve.
    # The model often takes the septum for RV.
    grey = cv2.GaussianBlur(crop, (0, 0), 1)
    is_dark = grey < SEPTUM_GREY_SHARE * np.average(grey, weights=rv_chances)
    rv_chances[is_dark & with_disc(lv, cv2.MORPH_DILATE, SEPTUM_PIXELS)] = 0
    taken = with_disc(lv, cv2.MORPH_DILATE, 3) | ra | la
    rv = tidied(rv_chances, Chamber.RV, prompt.tricuspid, boxes[Chamber.RV], taken)
    return {Chamber.LV: lv, Chamber.RV: rv, Chamber.LA: la, Chamber.RA: ra}


def labelled(image: Array, lv: Array, prompt: Prompt, draw: Drawer) -> Array:
    """The frame's mask, whose LV is the one given."""
    back = cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, prompt.to_frame, (SIDE, SIDE), flags=back | cv2.INTER_CUBIC)
    crop_lv = (
        cv2.warpAffine(lv.astype(np.float32), prompt.to_frame, (SIDE, SIDE), flags=back | cv2.INTER_LINEAR)
        > 0.5
    )
    crop = np.clip(crop * (BLOOD_GREY / np.percentile(crop[crop_lv], 75)), 0, 255).astype(np.uint8)
    chambers = crop_chambers(crop, crop_lv, prompt, draw)
    shares = [
        cv2.warpAffine(each.astype(np.float32), prompt.to_frame, lv.shape[::-1]) for each in chambers.values()
    ]
    mask = np.array([0, *chambers], np.uint8)[np.argmax([1 - np.sum(shares, 0), *shares], 0)]
    # Turning the crop back moves the LV's edge a little.
    is_stray = (mask == Chamber.LV) & ~lv
    mask[is_stray] = (with_disc(mask == Chamber.LA, cv2.MORPH_DILATE, 1) * Chamber.LA)[is_stray]
    mask[lv] = Chamber.LV
    return np.asarray(mask)


def patients(
    source: Path, is_wanted: Callable[[str], bool] = bool
) -> Iterator[tuple[str, list[str], Array, Array]]:
    """Each patient of the archive, with the names, images and LV masks of their frames."""
    with zipfile.ZipFile(source) as archive:

        def pictures(names: list[str], suffix: str) -> Array:
            files = (np.frombuffer(archive.read(name + suffix), np.uint8) for name in names)
            return np.array([cv2.imdecode(file, cv2.IMREAD_GRAYSCALE) for file in files])

        frames = sorted(name.removesuffix(".jpg") for name in archive.namelist() if name.endswith(".jpg"))
        for patient, group in groupby(frames, lambda name: name.partition("_")[0]):
            if is_wanted(patient):
                names = list(group)
                yield patient, names, pictures(names, ".jpg"), pictures(names, ".png") > 0


def as_cine(frames: Array) -> Cine:
    return Cine(frames[None], (PIXEL_MM, PIXEL_MM), np.zeros(1), np.diag([PIXEL_MM, PIXEL_MM, 1, 1]))


def masks_of(names: list[str], images: Array, lvs: Array, draw: Drawer) -> Array:
    """(frame, row, column). Frames without a prompt, as all validation frames are, keep their LV alone."""
    prompts = pd.read_csv(PROMPTS, sep="\t", index_col="frame", dtype=str, comment="#")
    masks = lvs.astype(np.uint8)
    for frame, name in enumerate(names):
        verdict = prompts["verdict"].get(name, "LV only")
        if verdict == "kept":
            masks[frame] = labelled(images[frame], lvs[frame], Prompt.of(prompts.T[name]), draw)
        elif verdict == "left out":
            masks[frame] = 0
    return masks


def write_labels(source: Path, destination: Path, draw: Drawer) -> None:
    """A folder for each patient, under training/ or validation/."""
    for patient, names, images, lvs in tqdm(list(patients(source))):
        masks = masks_of(names, images, lvs, draw)
        if masks.any():
            folder = destination / ("validation" if is_held_out(patient) else "training") / patient
            folder.mkdir(parents=True, exist_ok=True)
            write_nifti(folder / "la_4ch.nii.gz", as_cine(images))
            write_nifti(folder / "label_la_4ch.nii.gz", as_cine(masks))


if __name__ == "__main__":
    fastest = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    write_labels(Path(sys.argv[1]), Path(sys.argv[2]), SegmentAnything(fastest))
