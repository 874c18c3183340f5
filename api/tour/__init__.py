"""The chapter as a tour.

The page shows the body of each example, and draws the variables that it leaves.
"""
