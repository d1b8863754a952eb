"""The pixels of masks: COCO's run-length code and its way of filling polygons."""
