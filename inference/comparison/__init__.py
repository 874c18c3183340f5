"""Several models on the same rows: criteria, ranking, a recommendation and averaged predictions."""
