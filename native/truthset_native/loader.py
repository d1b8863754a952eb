"""Loads a module's machine code from the cache, compiling and saving it first if need be."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from truthset_native import KERNELS

_ENGINES: list[Any] = []  # They own the loaded code, so they must live as long as the process.
_ABORT = ctypes.CFUNCTYPE(None)(os.abort)


def load_module(module: str) -> None:
    """Bind every kernel of the module to its machine code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    source = Path(str(sys.modules[module].__file__))
    name = f"{module}.{_fingerprint(source)}.kernels"
    saved = (_read(folder / name) for folder in _cache_folders(source))
    code, entries, imports = next(filter(None, saved), None) or _compile(module, source, name)

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    for symbol in imports:
        # Numba's C wrapper names helpers for reporting exceptions, which kernels never raise.
        if not llvm.address_of_symbol(symbol):
            llvm.add_symbol(symbol, ctypes.cast(_ABORT, ctypes.c_void_p).value)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ENGINES.append(engine)
    for kernel, entry in zip(KERNELS[module], entries, strict=True):
        kernel.bind(engine.get_function_address(entry))


@functools.cache
def _processor() -> tuple[str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


def _target_machine() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu, features = _processor()
    # LLVM's loader handles only static code on x86, and only position-independent code on POWER.
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(
        cpu=cpu, features=features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


def _fingerprint(source: Path) -> str:
    """Changes with anything that the machine code depends on."""
    digest = hashlib.sha256(repr((llvmlite.__version__, sys.platform, _processor())).encode())
    for path in (source, *sorted(Path(__file__).parent.glob("*.py"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _cache_folders(source: Path) -> Iterator[Path]:
    """Where machine code may be kept, best first. The later ones serve read-only installs."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / "truthset"
    else:
        yield source.parent / "__pycache__"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(home):
        yield Path(home) / "truthset"
    if hasattr(os, "getuid"):
        # Others can write to the temporary folder, so trust only a folder that is ours alone.
        with contextlib.suppress(OSError):
            private = Path(tempfile.gettempdir()) / f"truthset-{os.getuid()}"
            private.mkdir(mode=0o700, exist_ok=True)
            status = private.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:
                yield private


def _read(path: Path) -> tuple[bytes, list[str], list[str]] | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, body = content[:32], content[32:]
    if hashlib.sha256(body).digest() != checksum:
        return None
    header, _, code = body.partition(b"\n")
    entries, imports = json.loads(header)
    return code, entries, imports


def _compile(module: str, source: Path, name: str) -> tuple[bytes, list[str], list[str]]:
    _announce()
    from truthset_native.compiler import compile_module

    code, entries, imports = compile_module(module, _target_machine())
    body = json.dumps([entries, imports]).encode() + b"\n" + code
    for folder in _cache_folders(source):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            partial = folder / f"{name}.{os.getpid()}"
            partial.write_bytes(hashlib.sha256(body).digest() + body)
            partial.replace(folder / name)
            break
    return code, entries, imports


@functools.cache
def _announce() -> None:
    print("truthset: compiling kernels, once per install (a few seconds)", file=sys.stderr)
