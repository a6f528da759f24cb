"""Particle swarm search over a recipe's settings."""
