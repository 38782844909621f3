"""Sentences that every study says in the same way, in the terminal and in the report."""

from collections.abc import Iterable
from typing import Any

from dem.data.images import ImageSet
from dem.labels.numbers import why_not_numbers
from dem.runs.lazy_config import TARGET
from dem.runs.progress import say
from dem.statistics.design import ALPHA, Design, counts_table
from dem.statistics.factorial import Factorial
from dem.statistics.model_matrix import testable
from dem.training.config import TrainerConfig
from dem.training.fine_tuning import FineTuning

_FEW_UNITS = 6  # with fewer units for each variant, a test depends on normality


def if_simulated(simulated: bool) -> str:
    """The notice with which a finding on simulated data starts."""
    return "These data are simulated. " if simulated else ""


def p_value(p: float) -> str:
    """Format p to two significant digits, or to more where rounding would give the significance level itself."""
    if p < 1e-4:
        return "< 0.0001"
    text = f"{p:.2g}"
    return f"{p:.4f}" if p != ALPHA and float(text) == ALPHA else text


def p_phrase(p: float) -> str:
    """A p-value within a sentence.

    >>> p_phrase(0.03), p_phrase(1e-6)
    ('p = 0.03', 'p < 0.0001')
    """
    return f"p = {p_value(p)}".replace("= <", "<")


def amount(value: float, unit: str = "") -> str:
    """Format a value to three significant digits, or as a whole number from 1,000 up, with its unit."""
    digits = f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{digits} {unit}".strip()


def listing(items: Iterable[object], most: int | None = None) -> str:
    """Join items with commas and "and". Those beyond the first `most` are only counted.

    >>> listing("abc"), listing("abcde", most=2)
    ('a, b and c', 'a, b and 3 others')
    """
    names = list(map(str, items))
    if most and len(names) > most + 1:
        names[most:] = [f"{len(names) - most} others"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def basis(design: Design) -> str:
    """What a test rests on, such as "48 droplets in 6 groups"."""
    droplets = counted(design.droplets, "droplet")
    return droplets if design.by == "droplet" else f"{droplets} in {len(design)} {design.noun}"


def in_strata(design: Design) -> str:
    """What a cross-validation rests on, such as "48 droplets on 6 days"."""
    strata = {"day": f" on {design.strata} days", "group": f" in {design.strata} groups", "droplet": ""}[design.by]
    return f"{design.droplets} droplets{strata}"


def describe_design(design: Design) -> str:
    """Say how many units are tested. If they are few, add the assumption of normality, which then matters."""
    tested = testable(design)
    if not len(tested):
        return f"The {len(design)} {design.noun} leave nothing to test against."
    sentence = f"Tests rest on {len(tested)} {tested.noun}."
    if len(tested) >= _FEW_UNITS * len(set(tested.label)):
        return sentence
    what = f"differences within {tested.by}s" if tested.paired else f"{tested.by}s' means"
    assumption = f"the test assumes that the {what} scatter about normally, which they cannot show"
    return f"{sentence} With so few {tested.by}s, {assumption}."


def cannot_tell(design: Design) -> str:
    """Say why a design without replicates has no test."""
    return (
        f"The design cannot tell whether the variants differ: with {basis(design)}, nothing is replicated. "
        f"It needs more {design.by}s."
    )


def number_doubts(images: ImageSet) -> list[str]:
    """Say why a factor whose levels look like numbers gets no test of a trend."""
    doubts = {factor.name: why_not_numbers(factor.levels) for factor in images.factors}
    return [
        f"The values of {name} are taken as names, so no trend is tested: {why}" for name, why in doubts.items() if why
    ]


def changed_parts(model: dict[str, Any], config: dict[str, Any]) -> list[str]:
    """What the user has put into a training, for its methods."""
    ours = FineTuning().model_dump()
    parts = [(name, model[name]) for name in ("module", "optimizer", "augmentation") if model[name] != ours[name]]
    parts += [("callback", callback) for callback in config["callbacks"].values()]
    options = [f"{name}={value}" for name, value in config["trainer"].items() if name not in TrainerConfig.model_fields]
    return [f"the {name} {part[TARGET]}" for name, part in parts] + [f"the Trainer's {option}" for option in options]


def announce_images(images: ImageSet) -> None:
    """Print how many images there are, what was guessed about them, and what was left out."""
    count = counted(images.photographs, "simulated image" if images.simulated else "image")
    say(f"{count}.")
    for guess in images.guesses:
        say(f"  {guess}", "yellow" if guess.is_doubtful else None)
    if images.left_out:
        say(f"{len(images.left_out)} files were left out; the report names them, with the reasons.", "yellow")
    if len(images.labels) > 1:
        say(counts_table(images.table).to_string(index=False))


def announce_design(images: ImageSet, factorial: Factorial) -> None:
    """Show what the data can answer, before any time is spent on it."""
    if len(images.labels) < 2:
        return
    for doubt in number_doubts(images):
        say(doubt, "yellow")
    for term, design in factorial.terms.items():
        say(f"{term}: {describe_design(design)}" if factorial.interaction else describe_design(design))
        if not testable(design).can_tell:
            question = f"the effect of {term}" if factorial.interaction else "whether the variants differ"
            say(f"So the design cannot tell {question}.", "yellow")
