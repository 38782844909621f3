"""What is left out of a set, and how the user is told: masks among the photographs, margins, and unknown files."""

import re
from pathlib import PurePosixPath

import pandas as pd

from dem.data.guesses import Guess, Question, examples
from dem.io.listing import UNKNOWN_FILE

MASK = "a mask of "  # precedes the path of its photograph
_MASK_WORD = re.compile(r"mask|label|seg|binar|thresh|annot|truth|(?<![a-z])(gt|rois?)(?![a-z])", re.IGNORECASE)
_MASK_AFFIX = re.compile(r"[-_. ]+(masks?|probabilities|(simple )?segmentation)$|^mask( of |[-_ ])", re.IGNORECASE)


def without_masks(images: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str], list[Guess]]:
    """Leave out files that are masks of photographs, which would otherwise be measured as droplets.

    A mask is drawn in flat levels, has the size of a photograph, and starts or ends with that photograph's name.
    A file that adds only a word such as "mask" to another's name is one too, however it looks.

    Returns:
        The other images, the reason why each mask was left out, and the guess if there are any.
    """
    stems = images.path.map(lambda path: PurePosixPath(path).stem)
    photographs = images[~images.is_drawn]
    by_stem_and_size = {(stems[row.Index], row.file_pixels): row.path for row in photographs.itertuples()}
    by_stem = dict(zip(stems, images.path, strict=True))
    bare_stems = stems.map(lambda stem: _MASK_AFFIX.sub("", stem))
    says_mask = (bare_stems != stems) & bare_stems.isin(by_stem)
    reasons = dict(zip(images.path[says_mask], MASK + bare_stems[says_mask].map(by_stem), strict=True))
    unclear = []
    for row in images[images.is_drawn & ~says_mask].itertuples():
        partners = (by_stem_and_size.get((part, row.file_pixels)) for part in _shortened_names(stems[row.Index]))
        if not (partner := next(filter(None, partners), None)):
            continue
        if len(_MASK_WORD.findall(row.path)) > len(_MASK_WORD.findall(partner)):
            reasons[row.path] = MASK + partner
        elif row.high - row.low > 128:  # a blank control is no mask
            unclear.append(row.path)
    if len(unclear) > 1:
        raise Question(
            f"These files are drawn in flat levels, and are named like photographs beside them: {examples(unclear)}. "
            'If they are masks, put them in a folder called "masks". If they are droplets, list all in data.manifest.'
        )
    if not reasons:
        return images, {}, []
    guess = Guess(
        key="data.manifest",
        decision=f"{len(reasons)} files are masks, and are neither measured nor applied.",
        evidence=f"A manifest's mask column applies them: {examples(reasons)}.",
        is_doubtful=True,
    )
    return images[~images.path.isin(reasons)].reset_index(drop=True), reasons, [guess]


def _shortened_names(stem: str) -> list[str]:
    """The name itself, and what is left of it without its last or its first words."""
    cuts = [match.span() for match in re.finditer(r"[-_. ]+", stem)]
    return [stem, *(stem[:start] for start, _ in reversed(cuts)), *(stem[end:] for _, end in cuts)]


def trimmed_parts(images: pd.DataFrame) -> list[Guess]:
    found = {
        "A margin, a data bar or an empty part": images.path[images.is_trimmed],
        "A burnt-in scale bar": images.path[images.bars.map(len) > 0],
    }
    return [
        Guess(
            key="data.region=image",
            decision=f"{what} is left out of {len(paths)} of {len(images)} images.",
            evidence=f"They are {examples(paths)}." if len(paths) < len(images) else "",
        )
        for what, paths in found.items()
        if len(paths)
    ]


def unknown_files(left_out: dict[str, str]) -> list[Guess]:
    if not (paths := [path for path, reason in left_out.items() if reason == UNKNOWN_FILE]):
        return []
    decision = f"Files that are no images of a known format are passed over: {examples(paths)}."
    evidence = "If they are droplets, export them as TIFF."
    return [Guess(key="data.root", decision=decision, evidence=evidence, is_doubtful=True)]
