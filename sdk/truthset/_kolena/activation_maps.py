"""Colours activation maps, and encodes images as PNG, as `kolena.workflow.visualization` does."""

from __future__ import annotations

import abc
import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset._io.extras import optional_module
from truthset_schemas.errors import InputError, shown
from truthset_schemas.plain import as_array


class Colormap(abc.ABC):
    """Maps an intensity from 0 to 255 to a colour. Define `red`, `green` and `blue`.

    Attributes
    ----------
    fade_low_activation
        Whether opacity rises with the intensity, along a logistic curve.
    """

    def __init__(self, fade_low_activation: bool = True) -> None:
        self.fade_low_activation = fade_low_activation

    @abc.abstractmethod
    def red(self, intensity: np.uint8) -> np.uint8:
        """Return the red channel, from 0 to 255."""

    @abc.abstractmethod
    def green(self, intensity: np.uint8) -> np.uint8:
        """Return the green channel, from 0 to 255."""

    @abc.abstractmethod
    def blue(self, intensity: np.uint8) -> np.uint8:
        """Return the blue channel, from 0 to 255."""

    def alpha(self, intensity: np.uint8) -> np.uint8:
        """Return the opacity, from 0 to 255."""
        fading = np.exp((127.5 - float(intensity)) / 8) if self.fade_low_activation else 0
        return np.uint8(255 / (1 + fading))

    def colorize(self, intensity: np.uint8) -> NDArray[np.uint8]:
        """Return the four channels."""
        channels = self.red, self.green, self.blue, self.alpha
        return np.array([channel(intensity) for channel in channels], np.uint8)


class ColormapJet(Colormap):
    """MATLAB's jet, which runs from dark blue through cyan and yellow to dark red."""

    def red(self, intensity: np.uint8) -> np.uint8:
        """Return the red channel, which peaks at three quarters of the range."""
        return _trapezoid(intensity, 0.75)

    def green(self, intensity: np.uint8) -> np.uint8:
        """Return the green channel, which peaks at half of the range."""
        return _trapezoid(intensity, 0.5)

    def blue(self, intensity: np.uint8) -> np.uint8:
        """Return the blue channel, which peaks at a quarter of the range."""
        return _trapezoid(intensity, 0.25)


def _trapezoid(intensity: np.uint8, centre: float) -> np.uint8:
    return np.uint8(np.clip(round(1.5 * 255 - 4 * abs(float(intensity) - centre * 255)), 0, 255))


def colorize_activation_map(
    activation_map: ArrayLike, colormap: Colormap | None = None
) -> NDArray[np.uint8]:
    """Return an RGBA image of shape (height, width, 4), by default in `ColormapJet`.

    The map has the shape (height, width) or (height, width, 1), and holds `uint8` or floats from 0
    to 1. Otherwise this raises `InputValidationError`.
    """
    levels = _as_image("colorize_activation_map", activation_map, (1,))
    if levels.dtype.kind == "f" and ((levels >= 0) & (levels <= 1)).all():
        levels = np.rint(levels * 255).astype(np.uint8)
    if levels.dtype != np.uint8:
        outside = " outside 0 to 1" if levels.dtype.kind == "f" else ""
        raise InputError(
            f"colorize_activation_map takes uint8, or floats from 0 to 1, not "
            f"{levels.dtype}{outside}"
        )
    colorize = (colormap or ColormapJet()).colorize
    colours = list(map(colorize, np.arange(256, dtype=np.uint8)))
    return np.array(colours, np.uint8).take(levels, axis=0)


def encode_png(image: ArrayLike, mode: str) -> io.BytesIO:
    """Return a PNG file in memory, given an array and its Pillow mode, such as `RGBA` or `L`.

    It needs the `images` extra. Raises `InputValidationError` if the array does not fit the mode.
    """
    pillow, pixels = optional_module("PIL.Image", "images"), _as_image("encode_png", image)
    file = io.BytesIO()
    try:
        picture = pillow.fromarray(pixels)
        if (picture.mode, mode) == ("L", "P"):
            picture = picture.convert(mode)
        if picture.mode != mode:
            raise ValueError(f"that is the mode {picture.mode!r}")
        picture.save(file, "png")
    except (TypeError, ValueError, OSError) as error:
        raise InputError(
            f"encode_png cannot write {pixels.dtype} of shape {pixels.shape} in the mode "
            f"{shown(mode)}: {error}"
        ) from None
    file.seek(0)
    return file


def _as_image(owner: str, given: Any, channels: tuple[int, ...] = (1, 2, 3, 4)) -> NDArray[Any]:
    """Return an array that is not empty, without the last axis if it has one channel."""
    array: NDArray[Any] = as_array(given)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in channels)):
        depth = " or ".join(map(str, channels))
        raise InputError(
            f"{owner} takes an array of shape (height, width) or (height, width, {depth}) that is "
            f"not empty, but the shape is {array.shape}"
        )
    return array[:, :, 0] if array.shape[2:] == (1,) else array
