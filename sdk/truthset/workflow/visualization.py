"""Activation maps as images, to save as the files of `BitmapMask` annotations."""

from truthset._kolena.activation_maps import (
    Colormap,
    ColormapJet,
    colorize_activation_map,
    encode_png,
)

__all__ = ["Colormap", "ColormapJet", "colorize_activation_map", "encode_png"]
