import numpy as np

from cohort.kernels.completion.detail import blurred, with_detail

PIXEL_MM = (1.25, 1.25)


def disc(radius_pixels, centre=(0, 0)):
    rows, columns = np.ogrid[-48:48, -48:48]
    return 1 + 2 * (np.hypot(rows - centre[0], columns - centre[1]) < radius_pixels).astype(np.float32)


def test_an_edge_is_sharpened_where_it_has_moved_to():
    truth = disc(20, centre=(3, -2))
    drawn = blurred(truth, 2.0, PIXEL_MM)
    errors = [
        np.abs(image - truth).mean() for image in (with_detail(drawn, disc(20), PIXEL_MM), drawn, disc(20))
    ]
    assert errors[0] < 0.7 * min(errors[1:])


def test_what_the_drawn_slice_lacks_is_not_carried_over():
    drawn = blurred(disc(30), 2.0, PIXEL_MM)
    with_muscle = disc(30) - disc(7) + 1
    assert np.abs(with_detail(drawn, with_muscle, PIXEL_MM) - drawn)[disc(7) > 1].mean() < 0.1
