from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.frame_order import doubt_order
from cohort.synthetic.phantom import Phantom

AS_TEXT = np.array(sorted(range(1, 21), key=str)) - 1


@cache
def beating():
    return Phantom.random(0).image(20)[0]


def causes(cine, order):
    return [doubt.cause for doubt in doubt_order(replace(cine, pixels=cine.pixels[:, order]))]


@pytest.mark.parametrize(
    "order",
    [np.arange(20), np.roll(np.arange(20), 4), np.roll(np.arange(14), 4), np.arange(50) * 20 // 50],
    ids=["whole", "from systole", "part of the beat", "repeated frames"],
)
def test_frames_in_order_raise_no_doubt(order):
    assert not causes(beating(), order)


def test_shuffled_frames_are_doubted():
    assert causes(beating(), np.random.default_rng(0).permutation(20)) == ["frames out of order"]


def test_a_real_cine_whose_frames_were_sorted_as_text(data):
    cine = discover(data / "sunnybrook/studies/SCD0000101.zip").sources[0].read().stack
    assert not causes(cine, np.arange(20))
    assert causes(cine, AS_TEXT) == ["frames out of order"]
