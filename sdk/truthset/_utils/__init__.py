"""The private path from which several of Kolena's examples import `log`."""
