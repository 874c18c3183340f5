"""Engines for Gaussian mixtures."""
