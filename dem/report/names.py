"""The plain name and the unit of each measurement, and the words for less and more of it."""

import re
from dataclasses import dataclass

_GREY, _LENGTH, _AREA = "grey levels", "{length}", "{length}²"


@dataclass(frozen=True)
class _Name:
    """How to name the columns that match a pattern. `text` has a `{}` for each group; `words` mean less and more."""

    text: str
    unit: str = ""
    words: tuple[str, str] | None = None


_NAMES = {
    "grey_mean": _Name("mean intensity", _GREY, ("fainter", "more intense")),
    "grey_sd": _Name("SD of intensity", _GREY),
    "foreground_grey": _Name("foreground intensity", _GREY, ("fainter", "more intense")),
    "foreground_fraction": _Name("foreground fraction", words=("sparser", "denser")),
    "feature_width": _Name("feature width", _LENGTH, ("finer", "coarser")),
    "alignment": _Name("alignment", words=("less aligned", "more aligned")),
    "lcfd_mean": _Name("mean LCFD", words=("less connected", "more connected")),
    "lcfd_sd": _Name("SD of LCFD"),
    "box_dimension": _Name("box dimension"),
    "mass_dimension": _Name("mass dimension"),
    "lacunarity": _Name("lacunarity", words=("more even", "patchier")),
    "glcm_contrast_d1": _Name("GLCM contrast", f"{_GREY}²", ("smoother", "rougher")),
    "glcm_correlation_d1": _Name("GLCM correlation", words=("finer", "coarser")),
    "glcm_asm_d1": _Name("GLCM second moment"),
    "glcm_entropy_d1": _Name("GLCM entropy", "nats"),
    "glcm_([a-z]+)_d1": _Name("GLCM {}"),
    r"glcm_([a-z]+)_d(\d+)": _Name("GLCM {} at {} px"),
    r"glcm_([a-z]+)_d(\d+)_(\d+)": _Name("GLCM {} at {} px and {}°"),
    r"ring(\d)_grey": _Name("intensity in ring {}", _GREY),
    r"ring(\d)_foreground": _Name("foreground fraction in ring {}"),
    r"ring(\d)_lcfd": _Name("LCFD in ring {}"),
    r"ring(\d)_contrast": _Name("contrast in ring {}", f"{_GREY}²"),
    "deposit_area": _Name("deposit area", _AREA, ("smaller", "larger")),
    "roundness": _Name("roundness", words=("less round", "rounder")),
    "rim_width": _Name("rim width", _LENGTH, ("narrower at the rim", "wider at the rim")),
    "rim_share": _Name("share in the rim", words=("more spread out", "more ring-like")),
    "crystal_count": _Name("number of crystals", words=("in fewer pieces", "in more pieces")),
    "crystal_size": _Name("crystal diameter", _LENGTH, ("finer", "coarser")),
    "skeleton_length": _Name("skeleton length", _LENGTH),
    "branch_points": _Name("number of branch points"),
    "branch_density": _Name("branch points", f"per 100 {_LENGTH}", ("less branched", "more branched")),
    "y_(mean|sd|skewness|energy|entropy)": _Name("{} of luma"),
    "cb_(mean|sd|skewness|energy|entropy)": _Name("{} of blue chroma"),
    "cr_(mean|sd|skewness|energy|entropy)": _Name("{} of red chroma"),
    r"lbp_(\d+)": _Name("share of LBP pattern {}"),
    r"gabor_q(\d)_s(\d+)_o(\d+)_(mean|sd)": _Name("Gabor {3}, quadrant {0}, scale {1}, direction {2}"),
    r"gabor_s(\d+)_o(\d+)_(mean|sd)": _Name("Gabor {2}, scale {0}, direction {1}"),
    r"centred_m(\d+)_o(\d+)": _Name("centred Gabor, scale {}, direction {}"),
    "pixel_count": _Name("size of the crop", "px²"),
    r"p(\d+)_blob(\d)_(area|perimeter|eccentricity)": _Name("{2} of blob {1} at the {0}th percentile"),
    r"p(\d+)_blob(\d)_(filled|convex)_area": _Name("{2} area of blob {1} at the {0}th percentile"),
    r"p(\d+)_(blob|foreground)_(count|area)": _Name("{1} {2} at the {0}th percentile"),
    "graphs_of_(one|two)_(lines?)": _Name("graphs of {} {}"),
    "graphs_with_cycle": _Name("graphs with a cycle"),
    "right_angles": _Name("right angles"),
    "line_(mean|total|longest)": _Name("{} line length", "px"),
    "hough_lines": _Name("Hough lines"),
    "hough_mean_length": _Name("mean length of Hough lines", "px"),
    "border_(red|green|blue|sd|grain)": _Name("{} of the corners", _GREY),
    r"(embedding|radam)_(\d+)": _Name("{} {}"),
    r"stage(\d+)_(mean|sd)_(\d+)": _Name("{1} of channel {2} in stage {0}"),
}


def _look_up(column: str) -> _Name:
    """Find the first pattern that matches `column`. A user's own column keeps its name."""
    for pattern, name in _NAMES.items():
        if match := re.fullmatch(pattern, column):
            parts = ["SD" if part == "sd" else part for part in match.groups()]
            return _Name(name.text.format(*parts), name.unit, name.words)
    return _Name(column)


def measurement_name(column: str) -> str:
    """The plain name of a column, for the middle of a sentence."""
    return _look_up(column).text


def measurement_unit(column: str, length: str) -> str:
    return _look_up(column).unit.format(length=length)


def measurement_title(column: str, length: str) -> str:
    """The plain name of a column with its unit, for an axis or a table.

    >>> measurement_title("deposit_area", "µm"), measurement_title("pH_mean", "px")
    ('Deposit area (µm²)', 'pH_mean')
    """
    name, unit = measurement_name(column), measurement_unit(column, length)
    is_ours = name != column or column in _NAMES or column == "texture"
    title = capitalised(name) if is_ours else name
    return f"{title} ({unit})" if unit else title


def word_for(column: str, more: bool) -> str | None:
    words = _look_up(column).words
    return words[more] if words else None


def capitalised(text: str) -> str:
    """Capitalise the first letter. Unlike `str.capitalize`, this leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def term_name(term: str) -> str:
    """The name of a factor, or "the interaction" for a term such as "mixture:dose"."""
    return "the interaction" if ":" in term else term
