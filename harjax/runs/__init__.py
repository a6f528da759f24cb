"""Recipes and the run directory."""
