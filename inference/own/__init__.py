"""Posteriors of models known only by their PyMC graph."""
