"""Gaussian densities, probability tables and generative classifiers: Normal-Wishart and Dirichlet models."""
