"""When a departure is an alarm: it must be both beyond chance and large enough to matter.

Each level is a check's share of the false alarms that a whole report may raise, and is divided again among the
predictors, bins or rows that the check looks at. Most tests are conservative, so the rate that
benchmarks/calibration.py measures is below the sum.
"""

CURVATURE_LEVEL = 0.015
INTERACTION_LEVEL = 0.006
VARIANCE_LEVEL = 0.012
SKEW_LEVEL = 0.005
TAILS_LEVEL = 0.02
OUTLIER_LEVEL = 0.005
CALIBRATION_LEVEL = 0.004
PIT_LEVEL = 0.002
BIAS_LEVEL = 0.001
STATISTICS_LEVEL = 0.01

LEAST_EXPLAINED = 0.02  # Of the residual variance.
LEAST_EXPLAINED_OF_CLASSES = 0.005  # A label carries far less information than a number.
LEAST_SPREAD_RATIO = 1.3
LEAST_L_SKEWNESS = 0.07  # An ordinary skewness of about 0.4.
MOST_NU = 12.0
LEAST_SHARE_GAP = 0.04  # Between the share of rows expected and the share found.
LEAST_SHIFT = 0.5  # In posterior sds, for an influential row.
LEAST_NOISE = 0.01  # In predictive sds. Finer patterns come from the PIT itself, not from the data.

LEAST_SPARE_ROWS = 5
