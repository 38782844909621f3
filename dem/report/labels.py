"""The settings of how labels are shown."""

from collections.abc import Collection, Sequence
from typing import Self

from pydantic import model_validator

from dem.io.manifest import normalise_text
from dem.labels.factors import JOINT, Factor, axis_factor
from dem.runs.errors import DemError
from dem.runs.settings import Settings

ByLabel = dict[str, str] | tuple[str, ...] | None


class Labels(Settings):
    """How the report shows the labels, or the levels of two factors. No result and no CSV file depends on it.

    Attributes:
        order: The labels to show first, in this order.
        names, colours: A mapping from labels, or a list that goes with `order`. Any matplotlib colour will do.
    """

    order: tuple[str, ...] = ()
    names: ByLabel = None
    colours: ByLabel = None

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if len(set(self.first)) < len(self.order):
            raise DemError("order names a label twice")
        for key, given in (("names", self.names), ("colours", self.colours)):
            if isinstance(given, tuple) and len(given) != len(self.order):
                raise DemError(f"{key} lists {len(given)}, so labels.order must name as many labels, in that order")
        if self.colours:
            from matplotlib.colors import is_color_like  # imported late, since matplotlib loads slowly

            if unknown := [colour for colour in self.by_label(self.colours).values() if not is_color_like(colour)]:
                raise DemError(f"{unknown[0]!r} is no colour. Give a name such as teal, or a code such as '#0072B2'")
        return self

    def by_label(self, given: ByLabel) -> dict[str, str]:
        """Turn `names` or `colours` into a mapping from labels, whichever way they were given."""
        pairs = zip(self.order, given, strict=True) if isinstance(given, tuple) else (given or {}).items()
        return {normalise_text(label): value for label, value in pairs}

    @property
    def first(self) -> list[str]:
        return [normalise_text(label) for label in self.order]

    def check(self, labels: Collection[str], factors: Sequence[Factor] = ()) -> None:
        """Refuse settings that name an unknown label, colour a level that is a shade, or give two labels one name."""
        known = dict.fromkeys([*(level for label in labels for level in label.split(JOINT)), *labels])
        named = {"order": self.first, "names": self.by_label(self.names), "colours": self.by_label(self.colours)}
        for key, given in named.items():
            if unknown := [label for label in given if label not in known]:
                raise DemError(
                    f"labels.{key} names {unknown[0]!r}, which is not among the labels: {', '.join(known)}. "
                    "Put quotes around one that is more than a word or a plain number."
                )
        if len(factors) == 2:
            along = axis_factor(factors)
            across = next(factor for factor in factors if factor is not along)
            if shaded := set(named["colours"]) & set(along.levels) - set(across.levels):
                raise DemError(
                    f"labels.colours names {min(shaded)!r}, but the levels of {along.name} are shades. "
                    f"Colour those of {across.name}, as with labels.colours={{{across.levels[0]}:teal}}."
                )
        if len({self.name(label) for label in labels}) < len(labels):
            raise DemError("labels.names would show two labels under one name. Give each its own.")

    def name(self, label: str) -> str:
        names = self.by_label(self.names)
        return names.get(label) or JOINT.join(names.get(level, level) for level in label.split(JOINT))
