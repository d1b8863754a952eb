"""The images and the detectors of `truthset demo`."""
