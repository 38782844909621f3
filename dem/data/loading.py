"""From a list of files to a set of images: each setting is the user's, a stored model's, or else a guess."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dem.data.guesses import Guess, Question
from dem.data.guesses.copies import without_copies
from dem.data.guesses.grey_scale import guess_grey_scale, guess_one_channel, scale_for_prediction
from dem.data.guesses.left_out import trimmed_parts, unknown_files, without_masks
from dem.data.guesses.polarity import guess_polarity
from dem.data.guesses.region import guess_region
from dem.data.guesses.repeats import recurring_names, with_repeats
from dem.data.images import Conventions, ImageSet
from dem.data.inspection import Inspection, any_outline_visible, inspect_files
from dem.data.levels import Scale
from dem.data.pixel_size import common_pixel_size, resample, shared_frame, unknown_pixel_sizes
from dem.data.reading import Reading
from dem.data.slides import PHOTOGRAPH_COLUMNS, cut_slides
from dem.imaging.picture import Polarity
from dem.imaging.regions import OUTLINED_REGIONS, Regions
from dem.io.masks import read_mask
from dem.runs.cache import Cache
from dem.runs.errors import DemError

if TYPE_CHECKING:
    from dem.data.source import ImageSource

_NO_TRIMMING = {"trims": False, "finds_scale_bars": False}  # changes to a `Reading`
_KEPT_FROM_TRAINING = "data.polarity", "data.region", "data.one_channel"


@dataclass
class Loading:
    """One call of `ImageSource.load`, which explains the attributes. It collects the `guesses` as it goes."""

    source: "ImageSource"
    cache: Cache
    like: Conventions | None
    keep_inside: bool
    asks_polarity: bool
    array_margin: float | None
    guesses: list[Guess] = field(default_factory=list)

    def __call__(self, files: pd.DataFrame) -> ImageSet:
        source, like = self.source, self.like
        left_out = files[files.skip != ""].set_index("path").skip.to_dict()
        files = files[files.skip == ""]
        inspection = self._inspection(files)
        table, unreadable = inspect_files(files, inspection, source.skip_unreadable, self.cache)
        _check_regions(table, inspection.regions, inspection.mask)
        table, not_droplets = self._identify_droplets(table)
        if source.plane == "sharpest":  # it stands in every table of results
            table["cells"] = [row.cells | {"plane": str(row.plane)} for row in table.itertuples()]
        self.guesses += trimmed_parts(table) + unknown_files(left_out)
        drops = None
        if self.array_margin is not None:
            table, drops = self._cut_into_drops(table, inspection, self.array_margin)
        _check_one_scale(table)
        if source.control and source.control not in set(table.label):
            raise DemError(f"data.control={source.control} is not among the labels: {', '.join(table.label.unique())}.")

        pixel_size = self._bring_to_one_pixel_size(table)
        return ImageSet(
            scale=self._scale(table),
            one_channel=self._one_channel(table),
            polarity=self._polarity(table),
            regions=self._regions(table, inspection.regions),
            table=table.drop(columns="thumbnail"),
            pixel_size_um=pixel_size,
            frame=like.frame if like else shared_frame(table) if pixel_size else None,
            mask=inspection.mask,
            simulated=source.simulated,
            left_out=unreadable | left_out | not_droplets,
            reading=inspection.reading,
            outline_method=like.outline_method if like else "rim",
            frame_background=like is not None and like.frame_background,
            guesses=(*self._training_guesses(), *self.guesses),  # after the calls above, which add to them
            factor_names=source.factors,
            array_margin=self.array_margin,
            drops=drops,
        )

    def _inspection(self, files: pd.DataFrame) -> Inspection:
        """Decide how files are read, and whether outlines are searched for."""
        source, like = self.source, self.like
        given = source.model_dump(include=set(Regions.model_fields), exclude_defaults=True)
        regions = (like.regions if like else Regions()).model_copy(update=given)
        mask = read_mask(source.mask) if source.mask else (like.mask if like else None)
        changes = {"narrows": False} if source.grey_range else {}
        changes |= _NO_TRIMMING if regions.region == "image" else {}
        reading = (like.reading if like else Reading()).model_copy(update=changes)
        inspection = Inspection(source.plane, regions, mask, reading, like.outline_method if like else "rim")
        if self.array_margin is not None:  # a slide has no outline of its own
            finds_outlines = False
        elif regions.region == "auto":
            finds_outlines = self.keep_inside and any_outline_visible(files, inspection, self.cache)
        else:  # the hull of edges is found as each picture is read
            finds_outlines = regions.region in OUTLINED_REGIONS and inspection.outline_method != "edges"
        return inspection if finds_outlines else replace(inspection, outline_method=None)

    def _identify_droplets(self, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
        """Drop masks and copies, with a reason for each, and give repeated photographs one `droplet`."""
        masks: dict[str, str] = {}
        copies: dict[str, str] = {}
        if self.source.root and not self.source.manifest:
            table, masks, guesses = without_masks(table)
            self.guesses += guesses
        if not self.like and self.source.copies == "skip":
            table, copies, guesses = without_copies(table, self.cache)
            self.guesses += guesses
        if table.droplet.any():
            self.guesses += recurring_names(table)
        elif self.source.copies == "skip" and not self.source.simulated:
            table, guesses = with_repeats(table, self.cache)
            self.guesses += guesses
        return table, masks | copies

    def _cut_into_drops(
        self, slides: pd.DataFrame, inspection: Inspection, margin: float
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Cut slides into drops. Return the table of those to measure, and the list of all that were found."""
        files, drops, guess = cut_slides(slides, inspection, margin, self.cache)
        self.guesses.append(guess)
        regions = inspection.regions.model_copy(update={"exclude": ()})  # the mask of each drop has them already
        reading = inspection.reading.model_copy(update=_NO_TRIMMING)
        drop_inspection = Inspection(None, regions, None, reading, "rim")
        table, _ = inspect_files(
            files.drop(columns=PHOTOGRAPH_COLUMNS), drop_inspection, skip_unreadable=False, cache=self.cache
        )
        return table.assign(**files[PHOTOGRAPH_COLUMNS]), drops

    def _bring_to_one_pixel_size(self, table: pd.DataFrame) -> float | None:
        """Give `table` each image's own pixel size, and its height and width at the size that is returned."""
        given = pd.Series(self.source.pixel_size_um or table.get("pixel_size_um", np.nan), table.index)
        table["pixel_size_um"] = given.fillna(table.stated_um)
        table["pixel_aspect"] = table.stated_aspect.where(given.isna()).fillna(1)
        training_size = self.like.pixel_size_um if self.like and table.pixel_size_um.notna().any() else None
        assumed = table.fillna({"pixel_size_um": training_size or np.nan})
        pixel_size = common_pixel_size(assumed, training_size or self.source.resample_um)
        self.guesses += [] if self.like else unknown_pixel_sizes(table)
        resample(table, pixel_size)
        return pixel_size

    def _scale(self, table: pd.DataFrame) -> Scale:
        if self.source.grey_range:
            return Scale.between(*self.source.grey_range, table)
        if bits := self.source.bit_depth:
            deep = table[table.deep]
            return Scale(black=min(deep.low.min(), 0), step=2 ** (bits - 8)) if len(deep) else Scale()
        if self.like:
            scale = scale_for_prediction(self.like.scale, table)
            is_new = scale != self.like.scale
            evidence = f"That of the training was {self.like.scale.described}." if is_new else "As in the training."
            decision = f"The grey scale is {scale.described}."
            guess = Guess(key="data.grey_range", decision=decision, evidence=evidence, is_doubtful=is_new)
        else:
            scale, guess = guess_grey_scale(table)
        self.guesses.append(guess)
        return scale

    def _one_channel(self, table: pd.DataFrame) -> bool:
        if self.source.one_channel != "auto":
            return bool(self.source.one_channel)
        if self.like:
            return self.like.one_channel and bool(table.one_channel.sum() > table.coloured.sum() / 2)
        one_channel, guesses = guess_one_channel(table)
        self.guesses += guesses
        return one_channel

    def _polarity(self, table: pd.DataFrame) -> Polarity:
        if self.source.polarity != "auto":
            return self.source.polarity
        if self.like:
            return self.like.polarity
        polarity, guess, question = guess_polarity(table)
        if question and self.asks_polarity:
            raise Question(question)
        self.guesses.append(guess)
        return polarity

    def _regions(self, table: pd.DataFrame, regions: Regions) -> Regions:
        if regions.region != "auto":
            return regions
        if not self.keep_inside:
            return regions.model_copy(update={"region": "field"})
        if self.array_margin is not None:
            return regions.model_copy(update={"region": "deposit"})
        region, guess = guess_region(table[table.own_mask.isna()])
        self.guesses += [guess] if table.own_mask.isna().any() else []
        return regions.model_copy(update={"region": region})

    def _training_guesses(self) -> list[Guess]:
        given = {f"data.{name}" for name in self.source.model_dump(exclude_defaults=True)}
        kept = [guess for guess in self.like.guesses if guess.key in _KEPT_FROM_TRAINING] if self.like else []
        as_trained = {"evidence": "As in the training.", "is_doubtful": False}
        return [guess.model_copy(update=as_trained) for guess in kept if guess.key not in given]


def _check_one_scale(table: pd.DataFrame) -> None:
    fractions, counts = table[~table.whole & (table.high <= 1)], table[table.deep & table.whole & (table.high > 100)]
    if len(fractions) and len(counts):
        raise DemError(
            f"{fractions.path.iloc[0]} holds values from 0 to 1, and {counts.path.iloc[0]} up to "
            f"{counts.high.iloc[0]:.0f}. They cannot be put on one grey scale; save all images in the same way."
        )


def _check_regions(table: pd.DataFrame, regions: Regions, mask: np.ndarray | None) -> None:
    for row in table.drop_duplicates(["file_height", "file_width"]).itertuples():
        size = f"{row.file} ({row.file_width} x {row.file_height})"
        if mask is not None and mask.shape != (row.file_height, row.file_width):
            raise DemError(f"data.mask is {mask.shape[1]} x {mask.shape[0]}, unlike {size}. Draw one of that size.")
        usable = regions.usable((row.file_height, row.file_width), mask)
        if usable is not None and not usable.any():
            raise DemError(f"data.exclude and data.mask leave nothing of {size}. In a mask, white is what is kept.")
        if regions.exclude and usable is not None and usable.all():
            raise DemError(f"data.exclude lies outside {size}. Each rectangle is [x, y, width, height].")
