"""Turns a sample and its annotations into canvases and passages for the templates."""
