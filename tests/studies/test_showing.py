"""What differs and where: maps, descriptions, saliency, and the page that shows them."""

import re
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError
from scipy import stats

import dem
from dem.data.specimens import Specimens
from dem.evaluation.saliency import Saliency, worth_explaining
from dem.features.deep import Deep
from dem.features.family import as_family
from dem.features.presets import FAMILIES, PATCH_FAMILIES
from dem.labels.factors import factors_of
from dem.report.label_style import LabelStyle
from dem.report.labels import Labels
from dem.report.names import measurement_name
from dem.report.page import _render
from dem.report.style import cluster_colours, wrapped
from dem.statistics.design import Design
from dem.statistics.measurements import label_means
from dem.studies.classification.ablation import without_cells
from dem.studies.measurement.figures import strips
from dem.training.extraction import extract
from dem.training.fine_tuner import FineTuner
from dem.training.runner import Runner
from tests.helpers import TINY_NETWORK, analyse, command, load, noise, save, tiny_study

SIMULATOR = {"droplets": 8, "days": 0, "width": 288, "height": 224}


def linked_files(folder):
    """Each table of a report must link to a file."""
    tables = re.findall(r'<figure class="table">.*?</figcaption>', (folder / "report.html").read_text(), re.DOTALL)
    return [folder / unquote(re.search(r'href="([^"]+\.csv)"', table)[1]) for table in tables]


@pytest.fixture(scope="module")
def run(cache, tmp_path_factory):
    labels = {"order": ["C", "A"], "names": {"A": "Scattered <salt>"}, "colours": {"C": "#123456"}}
    study = tiny_study(data={"simulator": SIMULATOR}, sampling={"per_image": 10}, save=["maps"], labels=labels)
    return study.run(tmp_path_factory.mktemp("run"), cache).folder


@pytest.fixture(scope="module")
def analysis(cache):
    model = {
        "backbone": {"name": "test_resnet.r160_in1k"},
        "head_learning_rate": dem.TextureStudy().model.head_learning_rate,
    }
    return analyse(tiny_study(data={"simulator": SIMULATOR}, sampling={"per_image": 10}, model=model), cache)


def test_painted_clusters_are_the_simulators_textures(analysis):
    simulator, truth, painted = dem.DropletSimulator(**SIMULATOR), [], []
    for image in range(24):
        ((_, clusters),) = analysis.painter.paint([image])
        truth.append(np.digitize(simulator.connectivity(image), [0.3, 0.7])[clusters > 0] + 1)
        painted.append(clusters[clusters > 0])
        assert (clusters > 0).mean() > 0.8
    # Zones that are untypical of their variant are what a map of the label alone would get wrong.
    label = np.repeat(np.arange(24) // 8 + 1, list(map(len, truth)))
    truth, painted = np.concatenate(truth), np.concatenate(painted)
    assert (painted == truth).mean() > 0.7
    assert (painted == truth)[truth != label].mean() > 0.45


@pytest.mark.parametrize("split", ["droplet", "patch"])
def test_no_droplet_is_painted_by_a_network_that_trained_on_it(split, cache, monkeypatch):
    fit, seen = FineTuner.fit, {}

    def spy(tuner, rows, *arguments):
        trained = fit(tuner, rows, *arguments)
        seen[id(trained)] = trained, set(tuner.droplets[rows])
        return trained

    monkeypatch.setattr(FineTuner, "fit", spy)
    painter = analyse(tiny_study(data={"simulator": SIMULATOR}, model={"split": split, "epochs": 1}), cache).painter
    for image in range(24):
        _, droplets = seen[id(painter.networks.of_split(painter.networks.split_without(image)))]
        assert droplets and image not in droplets


def test_every_image_gets_a_map_in_the_clusters_colours(run):
    maps = pd.read_csv(run / "maps.csv")
    assert sorted(run.glob("images/maps/*")) == [run / file for file in maps["map"]]
    assert len(maps) == 24
    shares = maps.filter(regex=r"^cluster_\d").to_numpy()
    colours = np.array([np.array(Image.open(run / file)).mean(axis=(0, 1)) for file in maps["map"]])
    assert np.corrcoef((shares @ cluster_colours(3))[:, 1], colours[:, 1])[0, 1] > 0.9


def test_descriptions_name_what_the_simulator_varies(run):
    table = pd.read_csv(run / "descriptions.csv").dropna(subset="word")
    words = table.groupby("name").word.agg(set)
    assert words["A"] <= {"less branched", "less connected", "sparser", "finer", "fainter"}
    assert words["cluster 3"] <= {"more branched", "more connected", "denser", "coarser", "more intense"}
    patches = pd.read_csv(run / "patches.csv")
    stated = pd.read_csv(run / "descriptions.csv").set_index(["name", "measurement"]).loc["cluster 1", "lcfd_mean"]
    assert stated["mean"] == pytest.approx(patches.lcfd_mean[patches.cluster == 1].mean())


def test_the_exports_agree_with_the_tables(run):
    patches, embeddings = pd.read_csv(run / "patches.csv"), np.load(run / "embeddings.npy")
    by_droplet = pd.DataFrame(embeddings).groupby(patches.path).mean()
    again = dem.compare_variants(by_droplet, patches.groupby("path").label.first().to_frame())
    assert again.r2 == pytest.approx(pd.read_csv(run / "tests.csv").eta_squared[0], rel=1e-4)
    bins = pd.read_csv(run / "lcfd_histograms.csv")
    means = (bins.share * (bins.lcfd_from + bins.lcfd_to) / 2).groupby([bins.of, bins.name]).sum()
    np.testing.assert_allclose(
        pd.read_csv(run / "lcfd.csv").set_index(["of", "name"])["mean"][means.index], means, atol=0.02
    )


def test_every_table_is_a_file_and_every_section_is_in_the_contents(run):
    assert [file for file in linked_files(run) if not file.is_file()] == []
    page = (run / "report.html").read_text()
    assert re.findall(r'<a href="#(.*?)">(.*?)</a>', page) == re.findall(r'id="(.*?)"></a><h2>(.*?)</h2>', page)
    assert page.index('class="finding"') < page.index("<nav") < page.index("<h2")


def test_the_order_names_and_colours_of_labels_reach_figures_and_tables_but_no_file(run):
    overview, page = (run / "figures/overview.svg").read_text(), (run / "report.html").read_text()
    assert re.findall(r">(C|B|Scattered &lt;salt&gt;)</text>", overview) == ["C", "Scattered &lt;salt&gt;", "B"]
    assert re.findall(r">([a-z])</text>", overview) == ["a", "b"]
    assert all("#123456" in (run / f"figures/{name}.svg").read_text() for name in ("overview", "lcfd"))
    assert "<salt>" not in page
    assert re.findall(r'<td class="text">(C|B|Scattered &lt;salt&gt;)</td>', page.partition("apart?</h2>")[2])[0] == "C"
    assert set(pd.read_csv(run / "means.csv").label) == set("ABC")


def test_other_colours_redraw_the_same_run_and_pairs_need_no_control(droplets, cache, tmp_path):
    words = f"data.root={droplets}", "features=[intensity]", f"output_dir={tmp_path}", f"cache_dir={cache.folder}"
    command("measure", *words)
    command("measure", *words, "labels.order=[B,A]", "labels.colours=[teal,'#123456']")
    assert "#123456" in (tmp_path / "figures/measurements.svg").read_text()
    assert [file for file in linked_files(tmp_path) if not file.is_file()] == []
    values = pd.read_csv(tmp_path / "features.csv").groupby("label").grey_mean
    pairs = pd.read_csv(tmp_path / "pairs.csv").query("measurement == 'grey_mean'").set_index(["a", "b"])
    assert list(pairs.index) == [("A", "B"), ("A", "C"), ("B", "C")]
    welch = stats.ttest_ind(values.get_group("A"), values.get_group("C"), equal_var=False).confidence_interval()
    assert pairs.difference["A", "C"] == pytest.approx((welch.low + welch.high) / 2)
    assert pairs.low["A", "C"] == pytest.approx(welch.low, rel=1e-3)
    means = pd.read_csv(tmp_path / "means.csv").query("measurement == 'grey_mean'")
    np.testing.assert_allclose(means[["mean", "sd"]], values.agg(["mean", "std"]))


def test_wrong_label_settings_are_refused_with_the_way_out():
    with pytest.raises(ValidationError, match="'bluish' is no colour"):
        Labels(colours={"A": "bluish"})
    with pytest.raises(ValidationError, match=r"labels\.order must name as many"):
        Labels(names=["Control"])
    with pytest.raises(dem.DemError, match="'a', which is not among the labels: A, B"):
        Labels(order=["a"]).check(["A", "B"])
    with pytest.raises(dem.DemError, match="two labels under one name"):
        Labels(names={"A": "B"}).check(["A", "B"])


def test_two_factors_are_named_and_ordered_by_their_levels_and_keep_one_hue_a_mixture():
    labels = [f"{mixture} | {dose}" for mixture in "AB" for dose in (1, 2, 4)]
    label_style = LabelStyle(Labels(order=["B"], names={"B": "Brine"}), factors_of(labels, ["mixture", "dose"]), labels)
    names = [label_style.name(label) for label in label_style.labels]
    assert names[:4] == ["Brine | 1", "Brine | 2", "Brine | 4", "A | 1"]
    assert len({str(label_style.colour(label)) for label in labels}) == 6
    hue = list(bytes.fromhex(label_style.colour("B")[1:]))
    assert np.array(label_style.colour("B | 2")) * 255 == pytest.approx(hue)


@given(st.lists(st.text("abNaHCO3-", min_size=1, max_size=12), min_size=1, max_size=6), st.integers(1, 30))
def test_wrapping_breaks_no_word(words, width):
    assert wrapped(" ".join(words), width).split() == words


def test_each_of_our_columns_has_a_plain_name():
    families = [family for family in (*FAMILIES.values(), *PATCH_FAMILIES.values()) if not family.is_learned]
    assert [column for family in families for column in family.columns() if "_" in measurement_name(column)] == []


def roughness(image):
    return {"roughness": np.abs(np.diff(image.astype(float))).mean()}


@pytest.fixture(scope="module")
def corners(tmp_path_factory):
    """One class is rough in its top right cell. The file `odd` has the wrong label."""
    root = tmp_path_factory.mktemp("corners")
    for number in range(13):
        pixels = noise(number, (8, 8)).repeat(12, 0).repeat(12, 1) // 8 + 60
        if number >= 6:
            pixels[:24, 72:] = noise(number, (24, 24))
        save(root / ("rough" if 6 <= number < 12 else "smooth") / f"{'odd' if number == 12 else number}.png", pixels)
    return root


def test_saliency_lies_on_the_cell_that_decides(corners, cache):
    specimens = Specimens.whole(load(cache, root=corners), dem.Preparation())
    rough = without_cells({"mine": as_family(roughness)}, specimens, [0], Runner(dem.TrainerConfig(), cache))
    (saliency,) = Saliency.of_each([0], np.column_stack([rough, np.zeros_like(rough)]), blurred=True)
    assert saliency.losses[0, 3] == 1
    assert np.sort(saliency.losses, axis=None)[-2] < 0.2


def test_blurring_a_bare_cell_keeps_its_noise(cache, tmp_path):
    pixels = noise(0, (256, 256)) // 32 + 60
    pixels[:64, :64] += noise(1, (8, 8)).repeat(8, 0).repeat(8, 1) // 2
    specimens = Specimens.whole(load(cache, root=save(tmp_path / "one.png", pixels).parent), dem.Preparation())
    whole, *others = without_cells({"lbp": FAMILIES["lbp"]}, specimens, [0], Runner(dem.TrainerConfig(), cache))
    far_from_the_deposit = np.abs(others - whole).sum(axis=1).reshape(4, 4)[2:, 2:]
    assert far_from_the_deposit.max() < 0.015  # a smooth cell would move most of its sixteenth, twice


@pytest.mark.parametrize("options", [{"views": 4}, {"zoom": 2}])
def test_leaving_a_cell_out_of_the_pooling_moves_the_features_where_the_texture_is(options, corners, cache, device):
    specimens = Specimens.whole(load(cache, root=corners), dem.Preparation())
    families = {"net": Deep(backbone=TINY_NETWORK, pooling="texture", stages=2, size=112, **options)}
    runner = Runner(dem.TrainerConfig(accelerator=device), cache)
    whole, *others = without_cells(families, specimens, [0], runner)
    np.testing.assert_allclose(whole, extract(specimens, families, runner)["net"].values[0], atol=1e-4)
    row, column = divmod(np.linalg.norm(others - whole, axis=1).argmax(), 7)
    assert row <= 1 and column >= 5


def test_right_answers_of_several_classes_and_a_wrong_one_are_explained():
    scores = np.array([[9, 0], [8, 0], [0, 2], [0, 5], [0, 1]])
    assert worth_explaining(scores, np.array([0, 0, 1, 0, 0]), 3) == [0, 2, 3]


def test_a_classifier_shows_the_image_that_it_gets_wrong(corners, cache, tmp_path):
    settings = {"features": {"mine": roughness}, "classifier": {"logistic": "logistic"}, "pipelines": ["all/logistic"]}
    outcome = dem.ClassificationStudy(data={"root": corners}, logger={}, **settings).run(tmp_path, cache)
    assert outcome.finding[0].startswith("Logistic regression on mine names the class of 92.3%")
    assert re.findall(r'<td class="text">(\w+/\w+\.png)', (tmp_path / "report.html").read_text()) == ["smooth/odd.png"]
    assert (tmp_path / "figures/mistakes.svg").read_text().count("taken for rough") == 1
    assert "named rightly" in (tmp_path / "figures/saliency.svg").read_text()
    assert [file for file in linked_files(tmp_path) if not file.is_file()] == []


def test_no_panel_of_the_measurements_hides_the_axis_title_of_another():
    table = pd.DataFrame({"label": list("AB" * 30), "group": "", "day": ""})
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 14))).rename(columns="measurement {}".format)
    design = Design.of(table)
    style = LabelStyle.of(
        dem.MeasurementStudy().config(),
        SimpleNamespace(labels=["A", "B"], factors=factors_of(table.label, ("label",)), pixel_size_um=None),
    )
    figure = strips(values, table, design, label_means(values, design, dem.TextureEvaluator()), style)
    _render(lambda: figure)
    figure.draw_without_rendering()
    titles = [panel.xaxis.label.get_window_extent() for panel in figure.axes]
    assert not any(title.overlaps(panel.get_window_extent()) for title in titles for panel in figure.axes)
