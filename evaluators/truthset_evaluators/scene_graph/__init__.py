"""Scene graphs: instances are matched, and ranked triplets are then compared as sets."""
