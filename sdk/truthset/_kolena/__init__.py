"""All that imitates Kolena. `workflow`, `io`, `metrics` and `errors` re-export it."""
