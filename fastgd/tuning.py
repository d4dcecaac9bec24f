"""The constants that choose between routes, each with its reason. They change a fit's speed, never its optimum.

A *cost* is a time in gradient passes over the same rows. tests/solvers/test_plan.py pins the routes that follow.
"""

# Columns.
ALWAYS_COVARIANCE = 32  # their products take no longer than their squares, since the pass is bound by memory
FEW_COLUMNS = 128  # a p × p matrix is then cheap whatever the rows
LARGEST_HESSIAN = 4096  # parameters, unless Newton's method is asked for by name: its factor takes about a second
MOST_TARGETS = 256  # in one pass of products, or as many as the columns: their own pairs are of no use

# Levels of one category.
ELIMINATED_LEVELS = 128  # past these, sorting the rows by the widest category beats a dense block for it
LARGE_LEVELS = 1000  # past these, a dense block is slower than conjugate gradients

# The cost of a Hessian, or of the covariance, up to which it is worth having.
NEWTON_COST = 1.5  # Newton's few passes beat L-BFGS's many (timed in docs/benchmarks.md)
NEWTON_COST_WITH_KINKS = 6  # L-BFGS is slower one orthant at a time
SGD_COVARIANCE_COST = 4  # each epoch's full gradient is then free
PILOT_NEWTON_COST = 10  # a nuisance parameter needs only a step or two a round
COVARIANCE_COST = 40  # about the passes that conjugate gradients or a working set take
TABLE_NEWTON_COST = 50  # categories overlap and nest, so L-BFGS takes hundreds of passes
UNASKED_HESSIAN_COST = 60  # to confirm another method's answer, or to solve a working set
GD_EPOCHS = 200  # what gd is expected to take, each of which the covariance saves

THOROUGH_PRODUCTS = 1e11  # n·p² of a QR factorisation that a stuck fit may spend: a second or two
STEP_SECONDS = 1.5e-4  # of Python around each pass
