"""Two factors, and labels that are numbers, as they are read."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dem
from dem.labels.factors import sorted_labels
from dem.labels.numbers import Numbers, why_not_numbers
from tests.helpers import load, noise, save, study_of


@pytest.mark.parametrize(
    ("labels", "values", "unit"),
    [
        (["10", "2.5", "5"], [10, 2.5, 5], ""),
        (["0", "2,5 mM", "10mM"], [0, 2.5, 10], "mM"),
        (["1e-3 µg/ml", ".5_ug/mL"], [0.001, 0.5], "µg/ml"),
        (["−4 °C", "20°C"], [-4, 20], "°C"),
        (["0,5%", "1,125%"], [0.5, 1.125], "%"),
        (["0.625", "1.250"], [0.625, 1.25], ""),
    ],
)
def test_numbers_as_they_are_typed(labels, values, unit):
    numbers = Numbers.read(labels)
    assert (numbers.values.tolist(), numbers.unit) == (values, unit)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["1 mM", "2 mM", "500 µM"], "'500 µM' and '1 mM' have different units"),
        (["1 mM", "2 mM", "5"], "different units"),
        (["control", "1", "10"], "'control' is no number"),
        (["100", "500", "1,000"], "'1,000' may mean thousands"),
        (["2,5", "500", "1.000"], "'1.000' may mean thousands"),
    ],
)
def test_what_keeps_labels_from_being_numbers_is_named(labels, cause):
    assert cause in why_not_numbers(labels)
    assert sorted_labels(labels) == labels


def test_names_raise_no_doubt():
    assert why_not_numbers(["control", "treated", "5-FU"]) is why_not_numbers(["2024-03-01", "2024-03-02"]) is None


@given(st.lists(st.floats(-1e6, 1e6, width=32).filter(lambda v: v == 0 or abs(v) > 1e-9), min_size=1, unique=True))
def test_numbers_are_ordered_by_value(values):
    assert sorted_labels(f"{value} mM" for value in values) == [f"{value} mM" for value in sorted(values)]


@pytest.mark.parametrize(
    ("values", "geometric"),
    [([2.5, 5, 10], True), ([0, 0.1, 1, 10], True), ([0, 5, 10, 15, 20], False), ([-1, 1, 10, 100], False)],
)
def test_a_dilution_series_is_geometric(values, geometric):
    assert Numbers(np.array(values), "").are_geometric == geometric


def photographs(root, pairs):
    rows = ["File,Mixture,Dose (mM),Note"]
    for seed, (mixture, dose) in enumerate(pairs):
        save(root / mixture / dose / f"drop_{dose}.png", noise(seed))
        rows.append(f"{root.name}/{mixture}/{dose}/drop_{dose}.png,{mixture},{dose},note {seed}")
    (root.parent / "table.csv").write_text("\n".join(rows))
    return root.parent / "table.csv"


def test_two_factors_from_a_manifest_a_pattern_or_folders(tmp_path, cache):
    root = tmp_path / "data"
    manifest = photographs(root, [(mixture, dose) for mixture in "ab" for dose in ("10", "2.5", "5")])
    for source in (
        {"manifest": manifest, "label": ["Mixture", "Dose (mM)"]},
        {"root": root, "pattern": "{mixture}/*/drop_{dose_mM}"},
        {"root": root, "label": ["mixture", "dose_mm"]},
    ):
        images = load(cache, **source)
        assert images.labels == ["a | 2.5", "a | 5", "a | 10", "b | 2.5", "b | 5", "b | 10"]
        assert images.factor_names == ("mixture", "dose_mm")
        table = images.with_cells(images.table[["path"]])
        assert (table.path.str.removeprefix("data/").str.split("/").str[1] == table.dose_mm).all()
    assert load(cache, root=root, pattern="{mixture}/{dose}", label="dose").labels == ["2.5", "5", "10"]
    images = load(cache, manifest=manifest, label="mixture")
    assert images.with_cells(images.table[["path"]]).note[5] == "note 5"


def test_the_command_line_takes_two_names_as_they_are_typed():
    assert study_of("data.label=[Mixture, Dose (mM)]").data.label == ("Mixture", "Dose (mM)")


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["a1", "a2"], "mixture does not vary.*data.label=dose_mm"),
        (["a1", "b2", "b3"], "mixture and dose_mm coincide"),
        (["a1", "a2", "b1"], "missing:\n  - mixture b with dose_mm 2"),
    ],
)
def test_factors_that_cannot_be_told_apart_are_refused_before_any_work(pairs, message, tmp_path, cache):
    data = {"manifest": photographs(tmp_path / "data", pairs), "label": ["mixture", "dose_mm"]}
    for study in (dem.MeasurementStudy(data=data), dem.TextureStudy(data=data, sampling={"size": 32})):
        with pytest.raises(dem.DemError, match=message):
            study.run(tmp_path / "run", cache)
    assert not (tmp_path / "run").exists()


def test_a_misspelt_field_is_not_taken_for_a_factor(tmp_path, cache):
    with pytest.raises(dem.DemError, match=r"is \{date\} meant as \{day\}"):
        load(cache, root=tmp_path, pattern="{label}/{date}")
