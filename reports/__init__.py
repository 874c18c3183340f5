"""Results as text, figures and HTML. Nothing here computes a statistic."""
