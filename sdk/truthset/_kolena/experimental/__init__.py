"""What Kolena keeps under `_experimental`: ready-made workflows, results and plots."""
