"""The adapters for multi-object tracking, which MAITE has from version 0.10."""
