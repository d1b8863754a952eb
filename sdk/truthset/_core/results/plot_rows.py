from truthset._core.results.tables import flattened as flattened
