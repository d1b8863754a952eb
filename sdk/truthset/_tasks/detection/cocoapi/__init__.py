"""A stand-in for pycocotools' `COCOeval`."""
