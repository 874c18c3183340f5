"""The figures and the words of the tour. Each function is given the variables that its example left behind."""
