"""Models with group terms: the weights are integrated out block by block, which leaves only a few variances."""
