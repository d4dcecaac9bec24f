"""Axes, labels and legends in which a user's names stay text."""

from collections.abc import Iterable, Sequence

lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ..errors import import_extra

AS_TEXT = {"parse_math": False, "usetex": False}  # a name may hold dollar signs


def new_figure(height: float | None = None) -> Figure:
    figure = import_extra("matplotlib.pyplot", "plot").figure(layout="constrained")
    if height is not None:
        figure.set_figheight(height)
    return figure


def axes_or_new(ax: Axes | None, projection: str | None = None) -> Axes:
    if ax is None:
        return new_figure().add_subplot(projection=projection)
    if projection and ax.name != projection:
        raise ValueError("a plane needs 3-D axes: make them with fig.add_subplot(projection='3d')")
    return ax


def label(ax: Axes, *names: str) -> None:
    for axis, name in zip("xyz", names):
        getattr(ax, f"set_{axis}label")(name, **AS_TEXT)


def legend(ax: Axes, artists: Sequence[Artist], names: Iterable[str], **placement: object) -> None:
    """Matplotlib would leave out a name that starts with an underscore."""
    box = ax.legend(artists, ["name"] * len(artists), **(placement or {"loc": "best"}))
    for text, name in zip(box.get_texts(), names):
        text.set(text=name, **AS_TEXT)
