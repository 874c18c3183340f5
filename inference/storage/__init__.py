"""Fits in netCDF files. docs/saved-fits.md describes the format."""

from .file import load, save

__all__ = ["load", "save"]
