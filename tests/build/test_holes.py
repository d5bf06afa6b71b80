import numpy as np

from mapprep.build import holes
from tests.rasters import texture


def test_holes_are_filled_alike_however_the_picture_is_cut_and_leave_no_edge():
    valid = np.ones((500, 900), bool)
    valid[:, 700:] = valid[360:420, 100:420] = False
    pixels = (texture(500, 900) // 16 + 200) * valid[..., None]
    filled = holes.fill_holes(pixels, valid).astype(int)
    assert np.array_equal(filled[valid], pixels[valid]) and (filled[:, 750:] == 128).all()
    assert np.abs(np.diff(filled, axis=1)).max() < 16
    part = holes.fill_holes(pixels[201:, 150:].copy(), valid[201:, 150:].copy())
    assert np.abs(part[48:, 48:] - filled[249:, 198:]).max() <= 1
