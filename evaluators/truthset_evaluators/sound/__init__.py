"""Sound events: pairing by affinity, and the segment, event, intersection and window scores."""
