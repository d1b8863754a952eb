from truthset._core.running.plan import align as align
