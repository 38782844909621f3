"""What dem decides by itself is right or is a question, and no single image changes it."""

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import dem
from dem.data.guesses import Question
from dem.data.guesses.grey_scale import guess_grey_scale
from dem.data.guesses.polarity import guess_polarity
from dem.data.guesses.region import guess_region
from dem.evaluation.checks import Checks
from dem.evaluation.fixed_marks import find_fixed_marks
from dem.studies.model import Model
from tests import ordinary_sets
from tests.helpers import command, load, measure_table, save, save_set
from tests.ordinary_sets import KINDS, covering, crystals, dark_field, distance, drop, make, photograph

UNDECIDABLE = [kind for kind in KINDS if "confluent" in kind and "close-ups" in kind]
NUMBERS = slice("grey_mean", "highlight_blue")


def rngs(count, seed=0):
    return [np.random.default_rng([seed, number]) for number in range(count)]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in UNDECIDABLE])
def test_an_ordinary_set_gets_its_true_foreground(kind, tmp_path, cache):
    pairs = make(kind, count=4, seed=1)
    images = load(cache, root=save_set(tmp_path / "data", [pixels for pixels, _ in pairs]))
    assert (images.polarity, images.outlined, len(images)) == (*KINDS[kind][1:], 4)
    assert not images.table.is_trimmed.any()
    for index, number in enumerate(images.table.path.str[2:4].astype(int)):
        picture, deposit = images.picture(index, dem.Preparation()), pairs[number][1]
        region = np.ones(deposit.shape, bool) if picture.region is None else picture.region
        assert (deposit & region).sum() > 0.6 * deposit.sum()  # the outline runs along the middle of a thin rim
        if "drop" in kind:
            assert region.sum() == pytest.approx(cv2.contourArea(cv2.convexHull(np.argwhere(deposit))), rel=0.1)
        if "confluent" not in kind:  # the background climbs into a closed layer, as ImageJ's does
            assert picture.flat.foreground()[region].mean() == pytest.approx(deposit[region].mean(), rel=0.35)


@pytest.mark.parametrize("kind", UNDECIDABLE)
def test_a_set_without_any_bare_substrate_is_a_question(kind, tmp_path, cache):
    root = save_set(tmp_path, [pixels for pixels, _ in make(kind)])
    with pytest.raises(dem.DemError, match=r"cannot be told from its gaps.*data\.polarity"):
        load(cache, root=root)
    assert load(cache, root=root, polarity="dark").polarity == "dark"


def test_scattered_crystals_are_measured_in_the_whole_field(tmp_path, cache):
    truth = {}
    for number, rng in enumerate(rngs(12)):
        count = (2, 6, 18)[number % 3]
        pixels, deposit = dark_field(rng, crystals(rng, count, side=12))
        save(tmp_path / f"data/{count}/{number}.jpg", pixels, quality=92)
        truth[f"{count}/{number}"] = deposit.mean()
    table = measure_table(cache, tmp_path, root=tmp_path / "data")
    np.testing.assert_allclose(table.foreground_fraction, pd.Series(truth).sort_index(), atol=0.002)


def test_outlined_drops_beside_scattered_crystals_are_a_question(tmp_path, cache):
    deposits = [crystals(rng, 8) if number % 2 else drop(rng) for number, rng in enumerate(rngs(8))]
    root = save_set(tmp_path, [photograph(rng, deposit) for rng, deposit in zip(rngs(8, 1), deposits, strict=True)])
    with pytest.raises(dem.DemError, match=r"only scattered objects.*data\.region=field"):
        load(cache, root=root)


@pytest.mark.parametrize("is_inverted", [False, True])
def test_confluent_close_ups_follow_those_that_show_the_substrate(is_inverted, tmp_path, cache):
    """Three of four images are confluent, and their gaps are what stands out."""
    for number, rng in enumerate(rngs(12)):
        pixels = photograph(rng, covering(rng, 0.75 if number % 4 else 0.1, 3))
        save(
            tmp_path / f"data/{'dense' if number % 4 else 'sparse'}/{number}.png", pixels ^ np.uint8(255 * is_inverted)
        )
    means = measure_table(cache, tmp_path, root=tmp_path / "data").groupby("label").foreground_fraction.mean()
    assert means["sparse"] < 0.15 < 0.45 < means["dense"]


def test_labels_of_opposite_polarity_are_a_question_where_the_finding_depends_on_it(tmp_path, cache):
    images = [photograph(rng, crystals(rng, 9)) ^ np.uint8(255 * (n % 2)) for n, rng in enumerate(rngs(8))]
    data = {"root": save_set(tmp_path / "data", images)}
    with pytest.raises(dem.DemError, match=r"look bright .*A/00.*dark .*B/01.*data\.polarity"):
        dem.MeasurementStudy(data=data).run(tmp_path / "measured", cache)
    guesses = dem.ClassificationStudy(data=data).load(cache, tmp_path / "run").guesses
    assert [guess.key for guess in guesses if guess.is_doubtful] == ["data.polarity"]


def dim_drops(seed, count=6):
    return [photograph(rng, drop(rng), substrate=8, contrast=26, noise=1) for rng in rngs(count, seed)]


def with_glint(pixels):
    return np.maximum(pixels, 250 * np.exp(-np.square(distance(120, 90) / 9))).astype(np.uint8)


CHANGES = {
    "a glint": lambda images: [*images[:-1], with_glint(images[-1])],
    "an overexposed image": lambda images: [*images[:-1], cv2.multiply(images[-1], 6)],
    "a negative": lambda images: [*images[:-1], 255 - images[-1]],
    "a black image": lambda images: [*images[:-1], np.zeros_like(images[-1])],
    "one removed": lambda images: images[:-1],
    "a bright close-up added": lambda images: [*images, make("close-ups of a dense deposit", 1)[0][0]],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("change", CHANGES)
def test_one_image_moves_no_others_numbers(change, seed, tmp_path, cache):
    images = dim_drops(seed)
    before = measure_table(cache, tmp_path, root=save_set(tmp_path / "before", images)).drop("B/05")
    after = measure_table(cache, tmp_path, root=save_set(tmp_path / "after", CHANGES[change](images)))
    pd.testing.assert_frame_equal(after.loc[before.index, NUMBERS], before.loc[:, NUMBERS])


FORMATS = {
    "16 bits": lambda pixels: pixels * np.uint16(257),
    "shifted by 8 bits": lambda pixels: pixels * np.uint16(256),
    "12 bits": lambda pixels: pixels * np.uint16(16),
    "the same values in 16 bits": lambda pixels: pixels.astype(np.uint16),
    "0 to 1": lambda pixels: pixels / np.float32(255),
    "RGB": lambda pixels: np.dstack([pixels] * 3),
    "RGBA": lambda pixels: np.dstack([pixels] * 3 + [np.full_like(pixels, 255)]),
}


@pytest.mark.parametrize("converted", [1, 3, 6])
@pytest.mark.parametrize("form", FORMATS)
def test_a_change_of_format_moves_no_number(form, converted, tmp_path, cache):
    images = dim_drops(0)
    before = measure_table(cache, tmp_path, root=save_set(tmp_path / "before", images))
    for number, file in enumerate(sorted(save_set(tmp_path / "after", images).glob("*/*"), key=lambda file: file.name)):
        if number < converted:
            file.unlink()
            tifffile.imwrite(file.with_suffix(".tif"), FORMATS[form](images[number]))
    after = measure_table(cache, tmp_path, root=tmp_path / "after")
    pd.testing.assert_frame_equal(after.loc[:, NUMBERS], before.loc[:, NUMBERS], rtol=1e-6)


def decided(guess, rows):
    """None for a question."""
    table = pd.DataFrame(rows).assign(path="image", label="A")
    try:
        decision, *rest = guess(table)
    except Question:
        return None
    return None if len(rest) == 2 and rest[1] else decision


DEEP = {"deep": True, "whole": True, "gap": 1, "low": 10}
EVIDENCE = {
    guess_grey_scale: st.integers(300, 9000).map(lambda high: DEEP | {"high": high}),
    guess_polarity: st.sampled_from([{"contrast": vote, "lean": 0.9} for vote in (-1, 0, 1)]),
    guess_region: st.booleans().map(lambda shown: {"shows_outline": shown, "is_scattered": False, "outline": []}),
}


@pytest.mark.parametrize("guess", EVIDENCE, ids=lambda guess: guess.__name__)
@given(data=st.data())
def test_no_single_image_turns_one_decision_into_another(guess, data):
    rows, other = data.draw(st.lists(EVIDENCE[guess], min_size=6, max_size=14)), data.draw(EVIDENCE[guess])
    neighbours = [[*rows, other], *([*rows[:k], *rows[k + 1 :], *more] for k in range(6) for more in ([], [other]))]
    if (decision := decided(guess, rows)) is not None:
        assert {decided(guess, neighbour) for neighbour in neighbours} <= {decision, None}


def test_two_bright_images_in_a_dim_set_are_a_question_that_either_answer_settles(tmp_path, cache):
    images = dim_drops(0, 8)
    root = save_set(tmp_path, [*map(with_glint, images[:2]), *images[2:]])
    with pytest.raises(dem.DemError, match=r"A/00.png, B/01.png.*grey_range=\[0,256\].*grey_range=\[0,64\]"):
        load(cache, root=root)
    assert [load(cache, root=root, grey_range=(0, white)).scale.gain for white in (256, 64)] == [1, 4]


@pytest.mark.parametrize("ending", [".png", ".jpg"])
def test_blank_wells_are_droplets_of_their_own_and_their_copies_are_not(ending, tmp_path, cache):
    wells = [photograph(rng, 0, substrate=200, light=ordinary_sets.WELL, noise=3) for rng in rngs(6)]
    for number, pixels in enumerate(wells):
        save(tmp_path / f"{number}{ending}", pixels, quality=92)
    first = dem.read_image(tmp_path / f"0{ending}")
    save(tmp_path / "export.jpg", first, quality=85)
    save(tmp_path / "half.png", cv2.resize(first, (200, 150), interpolation=cv2.INTER_AREA))
    assert load(cache, root=tmp_path).left_out == dict.fromkeys(["export.jpg", "half.png"], f"a copy of 0{ending}")
    assert len(load(cache, root=tmp_path, copies="keep")) == 8


def test_compressed_blank_wells_have_no_deposit_and_no_say_in_the_polarity(tmp_path, cache):
    for number, rng in enumerate(rngs(3)):
        blank = photograph(rng, 0, substrate=200, light=ordinary_sets.WELL)
        save(tmp_path / f"data/blank/{number}.jpg", blank, quality=75)
        save(tmp_path / f"data/salt/{number}.jpg", KINDS["crystals in a dark well"][0](rng)[0], quality=75)
    table = measure_table(cache, tmp_path, root=tmp_path / "data", copies="keep")
    assert (table.foreground_fraction.to_numpy() > 0.001).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("side", [50, 130])
def test_one_large_crystal_is_neither_a_drop_nor_a_well(side, tmp_path, cache):
    squares = [cv2.boxPoints(((200, 150), (side * 1.5, side * 1.5), 13 * number)) for number in range(6)]
    masks = [cv2.fillConvexPoly(np.zeros((300, 400), np.uint8), square.astype(np.int32), 1) for square in squares]
    pixels = [photograph(rng, 0, substrate=30 + 150.0 * mask) for rng, mask in zip(rngs(6), masks, strict=True)]
    assert not load(cache, root=save_set(tmp_path, pixels)).outlined


def test_heights_in_metres_measure_as_in_nanometres(tmp_path, cache):
    for number, (pixels, _) in enumerate(make("many crystals", count=3)):
        for unit, factor in {"nm": 1.5, "m": 1.5 * 2.0**-30}.items():
            (tmp_path / unit).mkdir(exist_ok=True)
            tifffile.imwrite(tmp_path / unit / f"{number}.tif", (pixels * factor).astype(np.float32))
    in_nm, in_m = (measure_table(cache, tmp_path, root=tmp_path / unit) for unit in ("nm", "m"))
    np.testing.assert_allclose(in_m.foreground_fraction, in_nm.foreground_fraction)
    assert in_m.foreground_fraction.min() > 0.01


def test_real_wells_are_measured_without_their_walls(real_data, cache):
    images = load(cache, root=real_data / "crystal-drops", polarity="dark")
    assert images.outlined
    assert images.table.path[images.table.outline.map(len) == 0].tolist() == ["crystals/6488.jpeg"]  # a close-up


def test_images_of_one_flat_colour_are_no_copies(tmp_path, cache):
    assert len(load(cache, root=save_set(tmp_path, np.zeros((4, 40, 40), np.uint8)))) == 4


def dusty(pixels):
    for x, y in np.random.default_rng(0).integers(40, 260, (10, 2)).tolist():
        cv2.circle(pixels, (x, y), 2, 0, cv2.FILLED)
    return pixels


def test_dust_in_one_label_is_named_in_the_finding(tmp_path, cache):
    images = [pixels for pixels, _ in make("drops in a bright field", 20)]
    images[1::2] = map(dusty, images[1::2])
    study = dem.ClassificationStudy(data={"root": save_set(tmp_path / "data", images)}, features={"lbp": "lbp"})
    outcome = study.run(tmp_path / "run", cache)
    assert any("give the label away: B has" in paragraph for paragraph in outcome.finding)
    marks, specks = pd.read_csv(outcome.folder / "fixed_marks.csv"), np.random.default_rng(0).integers(40, 260, (10, 2))
    assert len(marks) >= 5
    assert np.abs(marks[["x", "y"]].to_numpy()[:, None] - specks).max(axis=2).min(axis=1).max() <= 4


def test_the_rims_of_real_drops_are_no_fixed_marks(real_data, cache):
    assert find_fixed_marks(load(cache, root=real_data / "coffee-ring-salts").table).empty


@pytest.mark.parametrize("kind", ["drops in a dark well", "many crystals", "close-ups of a dense deposit"])
def test_what_all_labels_have_is_no_fixed_mark(kind, tmp_path, cache):
    images = load(cache, root=save_set(tmp_path, [dusty(pixels) for pixels, _ in make(kind, 16)]))
    assert Checks.of(images, dem.Preparation(), cache).marks.empty


def test_the_console_the_report_and_the_model_state_the_same_guesses(tmp_path, cache, capsys):
    root, run = save_set(tmp_path / "data", dim_drops(0, 8)), tmp_path / "run"
    command(
        "train",
        "experiment=classify",
        "features=[glcm]",
        f"data.root={root}",
        f"output_dir={run}",
        f"cache_dir={cache.folder}",
    )
    guesses, printed = Model.load(run).images.guesses, capsys.readouterr().out
    assert [guess.decision for guess in guesses] == [
        "The grey scale is 8-bit, brightened 4 times.",
        "Deposits are bright.",
    ]
    assert pd.read_csv(run / "guesses.csv").decision.tolist() == [guess.decision for guess in guesses]
    assert all(str(guess) in printed and guess.decision in (run / "report.html").read_text() for guess in guesses)


@pytest.mark.parametrize("name", ["coffee-ring-salts", "urine-droplets"])
def test_the_real_sets_get_no_question_and_an_outline_for_each_drop(name, real_data, cache):
    images = load(cache, root=real_data / name)
    assert (images.polarity, images.scale.gain, images.left_out) == ("bright", 1, {})
    assert images.table.outline.map(len).all()
    assert not images.table.is_trimmed.any()
