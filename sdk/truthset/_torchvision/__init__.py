"""Builds torchvision models and wraps them. torch is imported only when one is made."""
