"""torchvision's classifiers and detectors as MAITE models. This needs the `torch` extra."""

from truthset._torchvision.wrappers import TorchvisionClassifier, TorchvisionDetector, torchvision

__all__ = ["TorchvisionClassifier", "TorchvisionDetector", "torchvision"]
