"""How a run stands."""

import enum


class Status(enum.Enum):
    RUNNING = enum.auto()  # at the end of a run, its budget is spent
    CONVERGED = enum.auto()
    SEPARATED = enum.auto()  # the optimum lies at infinity
    STALLED = enum.auto()  # no step makes progress
    DIVERGED = enum.auto()
    STOPPED = enum.auto()  # by the callback
    INEXACT = (
        enum.auto()
    )  # a direct solve that needs a second pass and cannot have one, or whose iterative part ran out
    UNSETTLED = enum.auto()  # the estimate of a nuisance parameter went on moving
