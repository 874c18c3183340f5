"""Gaussian linear models: every weight integrates out, leaving at most two scales for a grid."""
