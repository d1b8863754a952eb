"""Multi-object tracking, from MOTChallenge files."""
