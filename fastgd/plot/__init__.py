"""Pictures of fits. Each function draws on `ax`, or on a new figure, and returns the axes."""

from .estimates import coefficients, path
from .fitted import residuals, surface
from .runs import contour, loss

__all__ = ["coefficients", "contour", "loss", "path", "residuals", "surface"]
