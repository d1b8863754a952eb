"""Environments for the peers whose pins clash with ours. Each is made once, in `.peers`."""

import subprocess
import sys
import venv
from pathlib import Path

FOLDER = Path(__file__).parent.parent / ".peers"
REQUIREMENTS = {"kolena": ["kolena==1.69.0"]}


def peer_python(name):
    """The interpreter of a peer's environment."""
    folder = FOLDER / f"{name}-{sys.version_info.major}.{sys.version_info.minor}"
    python, done = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[name])
    if not done.exists() or done.read_text() != wanted:
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        # Kolena declares that it stops at Python 3.12, and runs on 3.13.
        options = ["--ignore-requires-python"] if sys.version_info >= (3, 13) else []
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *options, *REQUIREMENTS[name]], check=True
        )
        done.write_text(wanted)
    return python
