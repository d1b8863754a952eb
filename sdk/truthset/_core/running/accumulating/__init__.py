"""`Accumulator`, which scores the batches of a training loop."""
