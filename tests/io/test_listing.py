import csv
import shutil

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dem
from dem.io.listing import list_folder, list_manifest
from dem.io.manifest import read_manifest
from dem.labels.spellings import refuse_two_spellings
from dem.runs.progress import console
from tests.helpers import load, noise, save

LABELS = st.sampled_from(["01", "1.0", "NA", "10_3", "null", "a, b", "a;b", 'say "x"', "Gläser", "=1+1"])


@given(
    labels=st.lists(LABELS, min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    header=st.sampled_from([["path", "label"], [" Path", "LABEL "], ["Path", "Label", ""]]),
    above=st.sampled_from([[], [["Droplets, March"], []], [["", ""]]]),
    gaps=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_manifest_reads_the_same_however_it_is_saved(
    tmp_path_factory, labels, delimiter, encoding, header, above, gaps, newline
):
    path = tmp_path_factory.getbasetemp() / "manifest.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=newline)
        writer.writerows([*above, header])
        for number, label in enumerate(labels):
            writer.writerows([[f"{number}.jpg", label]] + [["", ""]] * gaps)
    assert read_manifest(path).to_dict("list") == {"path": [f"{n}.jpg" for n in range(len(labels))], "label": labels}


def test_names_that_look_alike_are_one(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.png", noise(0))
    text = "path,label,group\na.png,5 mM,flask 1\nb.png,5\xa0mM,flask  1\nc.png,5 mM\xa0,flask\xa01"
    (tmp_path / "m.csv").write_text(text, "utf-8")
    table = list_manifest(tmp_path / "m.csv", None, ("label",))
    assert (set(table.label), set(table.group)) == ({"5 mM"}, {"flask 1"})


def test_a_workbook_with_a_title_numbers_and_backslashes(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("images")
    for row in [
        ["Droplets"],
        [],
        ["Path", "pH", "pixel_size_um"],
        ["a\\1.png", "01", "0,5"],
        ["a/2.png", 7, 0.5],
        ["a/3.png", 1],
    ]:
        sheet.append(row)
    sheet["B6"].number_format = "0.0"
    book.save(tmp_path / "m.xlsx")
    for number in (1, 2, 3):
        save(tmp_path / f"a/{number}.png", noise(number))
    table = list_manifest(tmp_path / "m.xlsx", None, ("ph",))
    assert (table.label.tolist(), table.pixel_size_um[:2].tolist()) == (["01", "7", "1.0"], [0.5, 0.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"sample,class\na.png,A", "no header row"),
        (b"path,variant\na.png,A", "data.label to one of: path, variant"),
        (b"path,label", "lists no images"),
        (b"path,label\na.png,A\nb.png,", "no label in row 3"),
        (b"path,label\na.png,1,5", "row 2, has more cells"),
        (b"path,label,label\na.png,A,B", "two columns"),
        (b"path,label\nnone.png,A", "row 2: .*none.png"),
        ("path,label\na.png,ä".encode("cp1252"), "CSV UTF-8"),
        (b"path,label\n" + b"a,b\n" * 100_001, "limit of 100,000 rows"),
        (b"path,label,group\na.png,A,Flask 1\nb.png,A,flask1", "row 3: is the group 'flask1' the same as 'Flask 1'"),
        (b"path,label\na.png,control\nb.png,Control", "label 'Control' the same as 'control'"),
        (b"path;label\na.png;2,50 mM\nb.png;2.5mM", "the same as"),
        (b"path,label,day\na.png,A,2024-03-01\nb.png,A,1.3.2024", "day '1.3.2024' the same as '2024-03-01'"),
        (b"path,label,day\na.png,A,1 Mar 2024\nb.png,A,45352", "the same as"),
        (b"path,label,day\na.png,A,2024-03-01 09:00\nb.png,A,2024-03-01 14:00", "the same as"),
        (b"path,label,day\na.png,A,01/03/2024\nb.png,A,1/3/24", "the same as"),
        (b"path,label,day\na.png,A,2024_03_01\nb.png,A,240301", "the same as"),
        (b"path,label\na.png,1e-5\nb.png,0.00001", "the same as"),
        (b"path,label\na.png,pH 7\nb.png,pH 7.0", "the same as"),
        (b"path,label,skip\na.png,A,no\nb.png,A,yes", "row 2: skip is 'no'"),
    ],
    ids=range(20),
)
def test_a_faulty_manifest_is_named_with_its_fault(content, message, tmp_path):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(dem.DemError, match=f"(?s)m.csv.*{message}"):
        list_manifest(tmp_path / "m.csv", None, ("label",))


@pytest.mark.parametrize(
    "names",
    [
        ["01/02/2024", "02/01/2024"],
        ["240301", "240103"],
        ["day 1", "day 10", "day 11"],
        ["1.1", "1.11", "11"],
        ["10_3", "103", "-103"],
    ],
)
def test_names_that_differ_are_not_taken_for_one(names):
    for column in ("label", "day"):
        assert refuse_two_spellings(pd.Series(names, name=column), pd.Series(names)) is None


def test_columns_that_are_not_used_are_named(tmp_path):
    save(tmp_path / "a.png", noise(0))
    (tmp_path / "m.csv").write_text("path,label,Date,skip reason,pixel_size_um\na.png,A,1.3.2024,,1")
    with console.capture() as printed:
        list_manifest(tmp_path / "m.csv", None, ("label",))
    assert "not used: date." in printed.get()


def test_numbers_that_a_sheet_shows_alike_stay_apart(tmp_path):
    book = openpyxl.Workbook()
    for row in [["path", "label"], ["a.png", 1e-5], ["b.png", 2e-5], ["c.png", 0.5]]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 2).number_format = "0.00"
    book.save(tmp_path / "m.xlsx")
    assert read_manifest(tmp_path / "m.xlsx").label.tolist() == ["1e-05", "2e-05", "0.50"]


def test_a_prediction_takes_a_manifest_with_missing_labels(tmp_path):
    save(tmp_path / "a.png", noise(0))
    for content, labels in [("path\na.png", [""]), ("path,label\na.png,A\na.png,", ["A", ""])]:
        (tmp_path / "m.csv").write_text(content)
        assert list_manifest(tmp_path / "m.csv", None, ("label",), unknowns=True).label.tolist() == labels


def test_a_photograph_in_a_foreign_format_is_not_passed_over(tmp_path):
    save(tmp_path / "a.jpg", noise(0))
    (tmp_path / "a.CR2").touch()
    (tmp_path / "b.NEF").touch()
    assert list_folder(tmp_path, ("label",)).path.tolist() == ["a.jpg", "b.NEF"]


def test_clutter_and_copies_change_nothing(droplets, tmp_path, cache):
    root = shutil.copytree(droplets, tmp_path / "data")
    for name in (
        "A/._0.jpg",
        "A/.DS_Store",
        "B/Thumbs.db",
        "notes.txt",
        "__MACOSX/A/0.jpg",
        "A/.ipynb_checkpoints/0.jpg",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("clutter")
    save(root / "A/again.PNG", dem.read_image(root / "A/0.jpg"))
    images = load(cache, root=root)
    assert images.table.path.tolist() == load(cache, root=droplets).table.path.tolist()
    assert images.left_out == {"A/again.PNG": "a copy of A/0.jpg"}
    shutil.copy(root / "A/1.jpg", root / "C/mine.jpg")
    with pytest.raises(dem.DemError, match=r"two labels:\n.*A/1.jpg \(A\) and C/mine.jpg \(C\)"):
        load(cache, root=root)


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("10_3/mon/s1/more/a.png", "{label}/{day}/{group}", ("10_3", "mon", "10_3/mon/s1")),
        ("mon/s1_01_7.png", "{day}/{group}_{label}_*", ("01", "mon", "mon/s1")),
        ("A/x_2.5mM.png", "*/*_{label}", ("2.5mM", "", "")),
        ("A/day 3.png", "*/day {day}.png", ("A", "3", "")),
    ],
)
def test_a_pattern_gives_label_day_and_group(path, pattern, expected, tmp_path):
    save(tmp_path / path, noise(0))
    assert tuple(list_folder(tmp_path, ("label",), pattern).loc[0, ["label", "day", "group"]]) == expected
    with pytest.raises(dem.DemError, match="do not fit"):
        list_folder(tmp_path, ("label",), "other/{label}")
