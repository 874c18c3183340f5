"""Engines that know nothing of any one model: NUTS, the fast chain, Laplace, evidence and PSIS."""
