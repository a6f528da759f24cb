"""A loaded run, and the one way from frames to probabilities."""
