"""Grouping images into acquisitions: one slice followed through one cardiac cycle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from cohort.kernels.values import Array
from cohort.storage.dicom.images import Image
from cohort.storage.dicom.planes import Plane
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.beats import beat_ms, stated_beat_ms

SAME_PLACE_MM = 0.1
SAME_COSINE = 0.01  # Room for cosines that were rounded to two decimals.
SAME_PIXEL_MM = 1e-3
MOST_PLANES = 2000


@dataclass(frozen=True, eq=False)
class Acquisition:
    """`images` are in cardiac order."""

    images: tuple[Image, ...]

    @property
    def first(self) -> Image:
        return self.images[0]

    @property
    def plane(self) -> Plane:
        return self.first.plane

    @cached_property
    def order(self) -> tuple[float, ...]:
        """Sorts by when it was taken. Scanners count upwards, and anonymisers scramble clock times."""
        counters = map(self.first.header.number, ("SeriesNumber", "AcquisitionNumber"))
        return (
            *counters,
            min(image.instance for image in self.images)[0],
            self.first.header.number("AcquisitionTime"),
        )

    @cached_property
    def trigger_ms(self) -> Array | None:
        """Since the R wave. Some scanners keep counting from the series' first beat."""
        times = [image.trigger_ms for image in self.images]
        if None in times or len(set(times)) < len(times):
            return None
        times_ms = np.array(times)
        second_beat_ms = stated_beat_ms(self.first.header) or 2 * np.ptp(times_ms)
        keeps_counting = len(times) > 2 and times_ms[len(times) // 2] > second_beat_ms
        return np.asarray(times_ms - times_ms[0] if keeps_counting else times_ms)

    @cached_property
    def frame_places(self) -> Array:
        """Each image's frame number, counting frames that are lost."""
        if self.trigger_ms is None or len(self.images) < 3 or len(self.images) == self.declared_frames:
            return np.arange(len(self.images))
        gaps = np.diff(self.trigger_ms)
        step_ms = np.quantile(gaps, 0.5, method="lower")
        steps = np.maximum(1, np.floor(np.r_[0, gaps] / step_ms + 0.25))
        # The first frame comes up to half a step after the R wave; any later, and frames before it are lost.
        spare = max(0, self.declared_frames - steps[1:].sum() - 1)
        steps[0] = np.clip(np.floor(self.trigger_ms[0] / step_ms + 0.25), 0, spare)
        return np.asarray(np.minimum(steps.cumsum(), size_limits.MOST_FRAMES), int)

    @property
    def declared_frames(self) -> int:
        return int(min(self.first.header.number("CardiacNumberOfImages"), size_limits.MOST_FRAMES))

    @cached_property
    def frames(self) -> int:
        """How many frames it had when whole. ED and ES picked from a longer cine are whole as they are."""
        declared = self.declared_frames if len(self.images) > 2 else 0
        return max(int(self.frame_places[-1]) + 1, declared, len(self.images))

    @property
    def lost_frames(self) -> int:
        return self.frames - len(self.images)

    @cached_property
    def frame_ms(self) -> Array | None:
        """Times of all frames, lost ones too."""
        if self.trigger_ms is None or len(self.images) < 2:
            return None
        if not self.lost_frames:
            return self.trigger_ms
        times_ms = np.polyval(np.polyfit(self.frame_places, self.trigger_ms, 1), np.arange(self.frames))
        times_ms[self.frame_places] = self.trigger_ms
        return np.asarray(times_ms)

    @property
    def step_ms(self) -> float:
        """From one frame to the next, or 0 where nothing tells."""
        return 0.0 if self.frame_ms is None else float(np.diff(self.frame_ms).mean())

    @property
    def beat_ms(self) -> float:
        """The R-R interval, or 0 where nothing tells."""
        return beat_ms(self.first.header, self.frame_ms)

    def nearest_images(self, frames: int, by_time: bool) -> list[Image]:
        """The image nearest to each of `frames`: in time since the R wave, or else in its share of the cycle."""
        phases = self.frame_places / (frames if by_time else self.frames)
        apart = np.abs(np.arange(frames)[:, None] / frames - phases)
        return [self.images[index] for index in np.minimum(apart, 1 - apart).argmin(1)]


def shared_planes(images: Sequence[Image]) -> dict[Plane, int]:
    """Number the planes, alike where they differ only by the rounding of their digits."""
    planes = list(dict.fromkeys(image.plane for image in images))
    size_limits.refuse_above(MOST_PLANES, len(planes), "image planes")
    values = np.array([(*p.corner_mm, *p.across, *p.down, *p.pixel_mm, *p.shape) for p in planes])
    tolerance = [SAME_PLACE_MM] * 3 + [SAME_COSINE] * 6 + [SAME_PIXEL_MM] * 2 + [0] * 2
    return {
        p: int((np.abs(values - row) <= tolerance).all(1).argmax())
        for p, row in zip(planes, values, strict=True)
    }


def cycles(images: list[Image]) -> Iterator[list[Image]]:
    """Split one series at one plane wherever a trigger time comes round again, and drop copies of files."""
    triggers = {image.trigger_ms for image in images}
    timed = None not in triggers and len(triggers) > 1
    if len(triggers) < len(images):
        distinct = {(image.trigger_ms if timed else image.instance, image.content): image for image in images}
        images = sorted(
            distinct.values(), key=lambda i: (i.header.number("AcquisitionNumber"), i.instance, i.name)
        )
    if not timed:
        size = int(images[0].header.number("CardiacNumberOfImages"))
        size = size if size > 1 and len(images) % size == 0 else len(images)
        for start in range(0, len(images), size):
            cycle = images[start : start + size]
            is_counted = len({image.phase for image in cycle}) == len(cycle)
            yield sorted(cycle, key=lambda image: image.phase) if is_counted else cycle
        return
    twins = sum(one.trigger_ms == other.trigger_ms for one, other in pairwise(images))
    if twins >= len(triggers):  # Each frame comes twice, as a second echo or an unmarked phase image does.
        images = [next(same) for _, same in groupby(images, lambda image: image.trigger_ms)]
    runs: list[dict[float, Image]] = [{}]
    for image in images:
        assert image.trigger_ms is not None
        if image.trigger_ms in runs[-1]:
            runs.append({})
        runs[-1][image.trigger_ms] = image
    yield from ([run[time] for time in sorted(run)] for run in runs)


def passes(images: list[Image]) -> Iterator[list[Image]]:
    """Split a slice that was taken again within its series, at another heart rate and so at other times."""
    size = int(images[0].header.number("CardiacNumberOfImages"))
    for cycle in cycles(images):
        if size > 1 and len(cycle) > size and len({image.instance for image in cycle}) == len(cycle):
            ordered = sorted(cycle, key=lambda image: image.instance)
            restarts = np.flatnonzero(np.diff([image.trigger_ms or 0 for image in ordered]) < 0) + 1
            if len(restarts) <= len(cycle) // size:
                bounds = [0, *restarts, len(ordered)]
                yield from (ordered[start:stop] for start, stop in pairwise(bounds))
                continue
        yield cycle


def group_acquisitions(images: Sequence[Image]) -> list[Acquisition]:
    """All acquisitions, earliest first."""
    places = shared_planes(images)
    by_series = defaultdict(list)
    for image in images:
        by_series[places[image.plane], image.series].append(image)
    # Some exporters make a series of each frame: lone images of one plane then belong together.
    cine_places = {place for (place, _), members in by_series.items() if len(members) > 1}
    groups: dict[tuple[int, str], list[Image]] = defaultdict(list)
    for (place, series), members in by_series.items():
        groups[place, series if place in cine_places or members[0].trigger_ms is None else ""] += members
    found = [Acquisition(tuple(cycle)) for members in groups.values() for cycle in passes(members)]
    return sorted(found, key=lambda acquisition: (acquisition.order, acquisition.plane.corner_mm))
