"""Detection and classification of sound events, and classification of clips."""
