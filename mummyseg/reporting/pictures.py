"""Slices as pictures: grey, with labels over them, or with the errors marked."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.classes import LARGEST_ID, LabelClass

_TINT = 0.4
_ERROR = (255, 45, 85)
_DOUBT = (255, 190, 40)


def brightness(values: Array, window: tuple[float, float]) -> Array:
    """From 0 to 1 within the window of greys."""
    low, high = window
    # The root lifts faint matter such as linen, which bone would otherwise push into the dark.
    return np.asarray(np.clip((values.astype(np.float32) - low) / (high - low), 0, 1) ** 0.7)


def grey_picture(values: Array, window: tuple[float, float]) -> Array:
    """(y, x, RGB), as all pictures here."""
    return np.repeat(255 * brightness(values, window)[..., None], 3, axis=-1)


def with_labels(picture: Array, ids: Array, classes: Sequence[LabelClass]) -> Array:
    """Ids that are not among `classes` stay grey."""
    colours = colour_table(classes)[ids]
    return np.where(colours[..., 3:], (1 - _TINT) * picture + _TINT * colours[..., :3], picture)


def colour_table(classes: Sequence[LabelClass]) -> Array:
    """(id, RGBA) in bytes. An id that is not among `classes` is clear, as is -1."""
    table = np.zeros((LARGEST_ID + 2, 4), np.uint8)
    table[[each.id for each in classes]] = np.reshape([(*each.colour, 255) for each in classes], (-1, 4))
    return table


def with_errors(picture: Array, wrong: Array) -> Array:
    return np.where(wrong[..., None], _ERROR, 0.7 * picture)


def with_uncertainty(picture: Array, uncertainty: Array) -> Array:
    weight = uncertainty[..., None] / 255
    return np.asarray((1 - weight) * 0.55 * picture + weight * np.array(_DOUBT))


def as_image(picture: Array) -> Image.Image:
    return Image.fromarray(picture.round().astype(np.uint8))


def as_data_uri(picture: Array) -> str:
    buffer = io.BytesIO()
    as_image(picture).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
