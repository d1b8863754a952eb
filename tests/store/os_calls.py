"""Replaces a function of `os` for `pathlib` too, which in Python 3.10 binds them at import."""

import os
import pathlib


def wrap_os_call(name, wrap, assign=setattr):
    assign(os, name, wrap(getattr(os, name)))
    if hasattr(accessor := getattr(pathlib, "_normal_accessor", None), name):
        assign(accessor, name, getattr(os, name))
