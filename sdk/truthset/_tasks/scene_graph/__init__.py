"""Ground truth in the format of OpenPSG, and predictions in that of SGBench."""
