"""The rules of probability, on tables, distributions and predictions."""
