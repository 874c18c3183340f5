"""Regression with Student-t noise."""
