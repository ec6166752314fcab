"""An image file's bytes as the picture that a viewer shows."""

import io
from typing import Any

import numpy as np

from .._util import Array

# The value of white, by custom, in an image whose format does not fix one.
_WHITES = {"I": (255, 65_535), "F": (1, 255, 65_535)}
_OVERSHOOT = 1.5  # resampling or sharpening leaves some floats a little beyond black and white


def opened(data: bytes) -> Any:
    """The image, turned upright by its EXIF data, or None if the bytes are no image."""
    from PIL import Image, ImageOps

    try:
        return ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def as_shown(image: Any) -> Any:
    """The image in 8-bit RGB, on a white ground wherever it is transparent."""
    from PIL import Image

    if image.mode[0] in "IF":  # Pillow would clip such a grey at 255
        values = np.asarray(image, float)
        is_blank = ~np.isfinite(values) | (values == image.info.get("transparency"))
        shades = _shades(np.where(is_blank, 0.0, values), _WHITES.get(image.mode, (65_535,)))
        image = Image.fromarray((255 * np.where(is_blank, 1.0, shades)).round().astype(np.uint8))
    ground = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")


def _shades(values: Array, whites: tuple[int, ...]) -> Array:
    """From 0 for black to 1 for white. Values that fit no custom are stretched to that range."""
    for white in whites:
        if values.min() >= (1 - _OVERSHOOT) * white and values.max() <= _OVERSHOOT * white:
            return (values / white).clip(0, 1)
    return (values - values.min()) / (np.ptp(values) or 1.0)


def sample_image() -> Any:
    """A smooth picture in colour, to try a model on."""
    from PIL import Image

    ramp = Image.linear_gradient("L")
    return Image.merge("RGB", [ramp, ramp.rotate(90), Image.radial_gradient("L")])
