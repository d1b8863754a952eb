"""Environments for the peers whose pins clash with ours. Each is made once, in `.peers`."""

import fcntl
import importlib.metadata
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

# The arguments of each `pip install`.
REQUIREMENTS = {
    # Kolena declares that it stops at Python 3.12, and runs on 3.13.
    "kolena": [
        "kolena[metrics]==1.69.0" + " --ignore-requires-python" * (sys.version_info >= (3, 13))
    ],
    # psds_eval fails on pandas 3 and on NumPy 2.4, and sed_eval imports pkg_resources.
    "sound": [
        "soundevent==2.10.0 shapely scikit-learn xarray rasterio sed_eval==0.2.1 psds_eval==0.5.3 "
        "pandas==2.2.3 numpy<2.3 setuptools<80"
    ],
    # The lvis package pins old versions of what it imports, so those are installed apart.
    "more-tasks": [
        "--no-deps lvis==0.5.3 panopticapi-lite==0.2.0 trackeval==1.3.0",
        "jiwer==4.0.0 seqeval==1.2.2 pycocotools==2.0.11 matplotlib opencv-python-headless pillow",
    ],
    # mmeval asks for OpenCV with its windows, which a server lacks.
    "voc": [
        "--no-deps mmeval==0.2.1",
        "numpy plum-dispatch<2 pyyaml rich scipy opencv-python-headless",
    ],
    # SGBench pins NumPy 1, which has no build for Python 3.13.
    "sgbench": [
        "--no-deps sgbench==1.0.0",
        "pillow tifffile imagecodecs numpy" + "<2" * (sys.version_info < (3, 13)),
    ],
    # sail-on-client pins torch 1, which its harnesses never import.
    "sail-on": ["--no-deps sail-on-client==0.30.0", "requests tenacity smqtk-core"],
    # The same, with what its LocalHarness and its metrics import. Only the benchmarks use it.
    "sail-on-local": [
        "--no-deps sail-on-client==0.30.0",
        "requests tenacity smqtk-core numpy pandas<3 scikit-learn nltk ubelt packaging",
    ],
    # CheckMAITE, less Ray and the other parts that an evaluation does not import.
    "checkmaite": [
        "maite==0.9.5 dataeval==1.0.6 dataeval-plots==0.0.6 datamaite[od,ic]==0.6.0 "
        "modelmaite==0.2.0 nrtk==1.0.4 xaitk-jatic==0.8.1 torchmetrics pandas matplotlib ipython "
        "--editable .[torch]",
        "--no-deps checkmaite==0.6.1",
    ],
}


def peer_python(name):
    """The interpreter of a peer's environment."""
    folder = ROOT / ".peers" / f"{name}-{VERSION}"
    python, done = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[name])
    folder.parent.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests in several workers may need the same peer.
        if not done.exists() or done.read_text() != wanted:
            venv.create(folder, clear=True, with_pip=True, symlinks=True)
            if "torch" in wanted:
                lend_torch(folder / "lib" / f"python{VERSION}" / "site-packages")
            for arguments in REQUIREMENTS[name]:
                command = [python, "-m", "pip", "install", "-q", *arguments.split()]
                subprocess.run(command, cwd=ROOT, check=True)
            done.write_text(wanted)
    return python


def lend_torch(site_packages):
    """Link to our own torch, which takes several gigabytes."""
    for package in importlib.metadata.distributions():
        if re.fullmatch("torch|torchvision|triton|(nvidia|cuda)[-_].*", package.metadata["Name"]):
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site_packages / top).is_symlink():
                    (site_packages / top).symlink_to(package.locate_file(top))
