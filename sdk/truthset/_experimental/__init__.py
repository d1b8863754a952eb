"""Kolena's experimental modules, as far as they work without its service."""
