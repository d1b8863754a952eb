"""Files that belong to a sample, a ground truth or an inference."""

from truthset_schemas.asset import (
    Asset,
    AudioAsset,
    BaseVideoAsset,
    BinaryAsset,
    DocumentAsset,
    ImageAsset,
    MeshAsset,
    PlainTextAsset,
    PointCloudAsset,
    VideoAsset,
)

__all__ = [
    "Asset",
    "AudioAsset",
    "BaseVideoAsset",
    "BinaryAsset",
    "DocumentAsset",
    "ImageAsset",
    "MeshAsset",
    "PlainTextAsset",
    "PointCloudAsset",
    "VideoAsset",
]
