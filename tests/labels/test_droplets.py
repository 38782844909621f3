"""Several images of one droplet count once."""

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import dem
from dem.evaluation.cross_validation import CrossValidation
from dem.labels.droplets import count_droplets
from dem.statistics.design import Design, counts_table
from tests import ordinary_sets
from tests.designs import EXPERIMENTS
from tests.helpers import load, measure_table, save

FOLDERS = "stacks", "single"


@given(
    st.sampled_from(["5 and 5 droplets", "4 groups of 1, 10 of 5", "3 variants on 3 days", "the same, unevenly"]),
    st.integers(0, 999),
)
def test_fields_give_the_test_of_their_droplets_means(name, seed):
    rng, table = np.random.default_rng(seed), EXPERIMENTS[name].table
    of_image = np.repeat(table.index, rng.integers(1, 5, len(table)))
    fields, values = table.iloc[of_image].assign(Droplet=of_image), rng.normal(size=len(of_image))
    ours = dem.compare_variants(values, fields)
    expected = dem.compare_variants(pd.Series(values).groupby(of_image).mean(), table)
    assert (ours.p, ours.r2, ours.units) == pytest.approx((expected.p, expected.r2, expected.units))


def table_of(label, droplet, day=""):
    return pd.DataFrame({"label": list(label), "group": "", "day": list(day) or "", "droplet": list(droplet)})


def test_no_fold_cuts_through_a_droplet():
    table = table_of("A" * 12 + "B" * 12, "aaabbbcccdddeeefffggghhh")
    folds = CrossValidation(repeats=2).split(Design.of(table))
    assert folds
    assert not any(set(table.droplet[fold.training]) & set(table.droplet[fold.test]) for fold in folds)
    assert counts_table(table)[["droplets", "images"]].to_numpy().tolist() == [[4, 12], [4, 12]]


@pytest.mark.parametrize(
    ("table", "droplets", "units"),
    [
        (table_of("AAAABBBBBB", "1122112233"), [2, 3], 5),
        (table_of("AAAABBBB", "11221122"), [2, 2], 4),
        (table_of("AAAABBBB", "12121212", day="11221122"), [4, 4], 4),
    ],
)
def test_droplets_that_are_numbered_anew_are_all_counted_and_tested(table, droplets, units):
    assert (count_droplets(table).tolist(), len(Design.of(table).tested)) == (droplets, units)


def test_a_pattern_names_a_droplet_with_what_stands_before_it(tmp_path, cache):
    for number, (pixels, _) in enumerate(ordinary_sets.make("many crystals", count=8)):
        save(tmp_path / f"{'AB'[number // 4]}_{number // 2 % 2}_{number % 2}.png", pixels)
    images = load(cache, root=tmp_path, pattern="{label}_{droplet}_*")
    design = Design.of(images.table)
    assert (images.labels, design.droplets, design.noun) == (["A", "B"], 4, "droplets")


def again(pixels, rng):
    """The slide was moved and turned a little, and the light has changed."""
    motion = cv2.getRotationMatrix2D((200, 150), rng.uniform(-2, 2), 1)
    motion[:, 2] += rng.uniform(-20, 20, 2)
    moved = cv2.warpAffine(pixels, motion, (400, 300), borderMode=cv2.BORDER_REFLECT)
    return (moved * rng.uniform(0.9, 1.1) + rng.normal(0, 2, moved.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("kind", ["drops in a dark well", "bare rings", "close-ups of a sparse deposit"])
def test_repeated_photographs_are_one_droplet_and_alike_drops_are_not(kind, tmp_path, cache):
    rng = np.random.default_rng(0)
    for number, (pixels, _) in enumerate(ordinary_sets.make(kind, count=8)):
        save(tmp_path / f"{number}.png", pixels)
        if number < 3:
            save(tmp_path / f"{number}b.jpg", again(pixels, rng))
    tied = load(cache, root=tmp_path).table.query("droplet != ''")
    assert tied.groupby("droplet").path.agg(list).tolist() == [[f"{n}.png", f"{n}b.jpg"] for n in range(3)]
    assert not load(cache, root=tmp_path, copies="keep").table.droplet.any()


def test_blanks_that_share_the_cameras_dust_are_droplets_of_their_own(tmp_path, cache):
    dust = ordinary_sets.crystals(np.random.default_rng(0), 12, side=3)
    for number in range(6):
        rng = np.random.default_rng(number)
        save(tmp_path / f"{number}.png", ordinary_sets.photograph(rng, dust, noise=4))
    assert Design.of(load(cache, root=tmp_path).table).droplets == 6


def test_the_urine_set_holds_three_drops_twice(real_data, cache):
    table = load(cache, root=real_data / "urine-droplets").table
    assert table.path[table.droplet != ""].str[7:10].tolist() == ["024", "030", "131", "135", "204", "206"]


def test_the_sharpest_plane_of_each_stack_is_measured(tmp_path, cache):
    rng = np.random.default_rng(0)
    for best, (pixels, _) in enumerate(ordinary_sets.make("many crystals", count=4)):
        planes = [cv2.GaussianBlur(pixels, (0, 0), 0.3 + abs(plane - best)) for plane in range(5)]
        noisy = (np.array(planes) + rng.normal(0, 4, (5, *pixels.shape))).clip(0, 255).astype(np.uint8)
        save(tmp_path / f"single/{best}.png", noisy[best])
        (tmp_path / "stacks").mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / f"stacks/{best}.tif", noisy, imagej=True, metadata={"axes": "ZYX"})
    stacks, single = (measure_table(cache, tmp_path, root=tmp_path / name, plane="sharpest") for name in FOLDERS)
    assert stacks.plane.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(stacks.grey_mean, single.grey_mean)


def test_no_channel_is_the_sharpest(tmp_path, cache):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 64, 64), np.uint8), imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(dem.DemError, match="more than the focus"):
        load(cache, root=tmp_path, plane="sharpest")
