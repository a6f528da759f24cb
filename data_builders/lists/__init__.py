"""Lists of labelled videos, as people and other tools write them. Each reader gives the same rows."""
