"""The catalog, one file per concept, and priors."""
