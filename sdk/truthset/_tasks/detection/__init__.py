"""Object detection: COCO, YOLO and Pascal VOC files."""
