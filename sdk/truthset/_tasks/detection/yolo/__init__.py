"""YOLO datasets, in the layouts of Ultralytics, Roboflow, Darknet, CVAT and Label Studio."""
