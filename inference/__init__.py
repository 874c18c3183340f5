"""Engines, predictive distributions, comparison, checks, decisions and information."""
