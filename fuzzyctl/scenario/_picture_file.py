"""The size of the picture that `plot` draws, and the file that it gets if the user names none."""

import itertools
import os
import re
from pathlib import Path

from fuzzyctl.formats import plain_contents

PANEL_INCHES = (5, 3.6)
DOTS_PER_INCH = 110

_INCHES_PER_METRE = 1 / 0.0254
# How matplotlib starts and ends a PNG file. An image editor writes other chunks, or these in another order.
_MATPLOTLIB_PNG = re.compile(
    rb"\x89PNG.{8}IHDR(?P<width>.{4})(?P<height>.{4}).{13}"
    rb"tEXtSoftware\x00Matplotlib .{1,100}?pHYs(?P<dots_per_metre>.{4}).*IEND.{4}",
    re.DOTALL,
)


def _is_our_picture(path: Path) -> bool:
    """Every release has drawn whole panels at one unusual resolution, which tells its pictures from others."""
    if not (png := _MATPLOTLIB_PNG.fullmatch(plain_contents(path) or b"")):
        return False
    width, height, dots_per_metre = map(int.from_bytes, png.groups())
    panel_width, panel_height = (round(inches * DOTS_PER_INCH) for inches in PANEL_INCHES)
    has_whole_panels = width % panel_width == 0 and height % panel_height == 0
    return has_whole_panels and dots_per_metre == round(DOTS_PER_INCH * _INCHES_PER_METRE)


def default_picture_file(model_file: Path) -> Path:
    """NAME.png in the working folder, or NAME-2.png and so on if that is the user's."""
    numbered = (f"{model_file.stem}-{number}" for number in itertools.count(2))
    paths = (Path(f"{stem}.png") for stem in itertools.chain([model_file.stem], numbered))
    return next(path for path in paths if not os.path.lexists(path) or _is_our_picture(path))
