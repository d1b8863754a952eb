"""The pixels of masks: COCO's run-length encoding and polygon rasterization."""
