"""Files to tables, formulas to design matrices, and the limits on both."""
