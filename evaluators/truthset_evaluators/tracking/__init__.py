"""Multi-object tracking: HOTA, CLEAR and IDF1."""
