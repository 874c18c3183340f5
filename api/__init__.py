"""Posterity."""
