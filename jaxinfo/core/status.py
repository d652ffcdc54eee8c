"""How a solve ended. Each vmapped lane has its own code; nothing in `core` raises on data."""

from enum import IntEnum


class Status(IntEnum):
    """The outcome of a solve."""

    CONVERGED = 0
    SEPARATED = 1
    """The optimum is at infinity: the choices are separated, or a target is on its boundary."""
    SINGULAR = 2
    """The optimum is not unique: some features are constant or collinear."""
    INFEASIBLE = 3
    """No distribution has the target moments."""
    NOT_CONVERGED = 4
    """The steps ran out."""
    UNDEFINED = 5
    """A statistic of the solution is not finite."""
