import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dem
from dem.data.images import ImageSet
from dem.data.splits import hold_out
from dem.evaluation.checks import Checks
from dem.studies.model import Model
from tests import helpers
from tests.helpers import TINY_NETWORK, TINY_TEXTURE, command, overrides, tiny_study

SIMULATOR = {"droplets": 16, "width": 160, "height": 128}


def train(cache, folder, *arguments):
    command("train", *overrides(TINY_TEXTURE), f"cache_dir={cache.folder}", f"output_dir={folder}", *arguments)
    return json.loads((folder / "metrics.json").read_text()), (folder / "report.html").read_text()


def analyse(cache, **changes):
    return helpers.analyse(tiny_study(**changes), cache)


@pytest.fixture(scope="module")
def run(cache, tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("vaq")
    train(
        cache,
        folder,
        "experiment=vaq",
        *overrides(SIMULATOR, "data.simulator."),
        f"trainer.accelerator={device}",
        "model.validation=0",
    )
    return folder


def test_finds_the_difference_and_says_that_it_is_simulated(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["simulated"] is True
    assert (metrics["n_images"], metrics["n_units"]) == (48, 24)
    assert metrics["variants_differ_p"] <= 0.01
    assert metrics["holdout_accuracy"] > 0.5
    assert "These data are simulated. The variants differ" in (run / "report.html").read_text()


def test_orders_the_clusters_as_the_truth_does(run):
    simulator, patches = dem.DropletSimulator(**SIMULATOR), pd.read_csv(run / "patches.csv")
    image = pd.Index(pd.read_csv(run / "droplets.csv").path).get_indexer(patches.path)
    truth = [
        simulator.connectivity(i)[y : y + 48, x : x + 48].mean()
        for i, y, x in zip(image, patches.y, patches.x, strict=True)
    ]
    means = patches.assign(truth=truth).groupby("cluster")[["truth", "lcfd_mean"]].mean()
    assert means.index.tolist() == [1, 2, 3]
    assert (means.diff().dropna() > 0.05).all(axis=None)


def test_whole_days_are_held_out_and_the_tables_agree(run):
    patches, droplets = pd.read_csv(run / "patches.csv"), pd.read_csv(run / "droplets.csv", index_col="path")
    assert (patches.groupby("day").held_out.nunique() == 1).all()
    assert patches.held_out[patches["round"] == 1].all()
    expected = pd.crosstab(patches.path, patches.cluster, normalize="index")
    np.testing.assert_allclose(droplets.loc[expected.index, ["cluster_1", "cluster_2", "cluster_3"]], expected)


def test_tensorboard_holds_curves_figures_embedding_and_hyperparameters(run):
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("Round 2/loss")] == [1, 2, 3, 4, 5, 6]
    assert {tag.removeprefix("figures/") for tag in events.Tags()["images"]} == {
        p.stem for p in run.glob("figures/*.svg")
    }
    assert events.Scalars("final/n_images")[0].value == 48
    assert events.PluginTagToContent("hparams")
    assert list(run.glob("tensorboard/*/patches/sprite.png"))


def test_by_default_a_set_of_this_size_has_validation_curves(cache, tmp_path):
    tiny_study(data={"simulator": SIMULATOR}, model={"epochs": 2}, features={}).run(tmp_path, cache)
    assert len(EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("Round 1/val_accuracy")) == 2


def test_the_model_holds_what_prediction_needs(run):
    model = Model.load(run)
    assert (model.kind, model.target.labels, model.images.polarity) == ("texture", ["A", "B", "C"], "bright")
    assert sorted(model.cluster_of_output) == [1, 2, 3]


def test_the_baselines_are_those_of_the_patches_as_the_network_sees_them(droplets, cache):
    analysis = analyse(cache, data={"root": droplets}, model={"epochs": 1})
    pixels, patches = analysis.data.pixels[:], analysis.findings.patches
    magnitudes = dem.GaborBank()(torch.from_numpy(pixels[:, None] / 255))[..., ::2, ::2].flatten(2).numpy()
    gabor = np.hstack([magnitudes.mean(axis=2), magnitudes.std(axis=2)])
    for name, features in (("glcm", dem.glcm_features(pixels)), ("gabor", gabor)):
        expected = AgglomerativeClustering(3).fit_predict(PCA(3, svd_solver="full").fit_transform(scale(features)))
        assert adjusted_rand_score(expected, patches[f"{name}_cluster"]) == 1


def test_the_same_seed_gives_the_same_tables_from_python_and_a_cold_cache(run, tmp_path, cache, device):
    study = tiny_study(data={"simulator": SIMULATOR}, model={"validation": 0}, trainer={"accelerator": device})
    study.run(tmp_path / "again", dem.Cache(tmp_path / "cache"))
    for name in ("patches.csv", "droplets.csv", "metrics.json"):
        assert (tmp_path / "again" / name).read_text() == (run / name).read_text()
    other = analyse(cache, data={"simulator": SIMULATOR}, seed=1).findings.patches
    assert other.x[:20].tolist() != pd.read_csv(run / "patches.csv").x[:20].tolist()


def test_the_rounds_of_the_paper_and_what_each_network_saw():
    labels, rng, seen = np.repeat([0, 1, 2], 705), np.random.default_rng(0), []
    guesses = rng.random((2115, 3))
    tuner = SimpleNamespace(
        fit=lambda rows, targets, *_: seen.append((rows, targets)),
        logits=lambda _, rows: guesses[rows],
    )
    held_out = hold_out(labels, np.arange(2115), 0.4, rng)[0]
    chain = dem.PseudoLabelClustering().run_chain(tuner, labels, np.arange(2115), held_out, rng)
    assert chain.sizes == [(1269, 846), (846, 564), (1410, 705)]
    assert not held_out[seen[0][0]].any()
    assert all(np.array_equal(targets, guesses.argmax(axis=1)[rows]) for rows, targets in seen[1:])


def test_one_network_labels_all_held_out_patches_of_unequal_variants():
    labels, rng = np.repeat([0, 1], [40, 160]), np.random.default_rng(0)
    tuner = SimpleNamespace(fit=lambda *_: None, logits=lambda _, rows: rng.random((len(rows), 2)))
    held_out = hold_out(labels, np.arange(200), 0.4, rng)[0]
    chain = dem.PseudoLabelClustering().run_chain(tuner, labels, np.arange(200), held_out, rng)
    assert np.array_equal(chain.round == 1, held_out)
    assert chain.sizes[:2] == [(48, 32), (32, 21)]


def test_maps_show_held_out_droplets_and_the_methods_name_the_departures(run):
    droplets, drawing = pd.read_csv(run / "droplets.csv"), (run / "figures/maps.svg").read_text()
    shown = set(re.findall(r">(\d+\.jpg)<", drawing))
    assert shown
    assert shown <= set(droplets.path[droplets.held_out].str[-7:])
    assert "Unlike in that paper, patches were 48 px wide" in (run / "report.html").read_text()


def test_composition_counts_held_out_droplets_and_cross_fitting_holds_out_all(droplets, cache):
    single, crossed = (analyse(cache, data={"root": droplets}, model={"cross_fit": on}) for on in (False, True))
    assert set(single.findings.variants.composition.droplets) == {3}
    assert set(crossed.findings.variants.composition.droplets) == {8}
    assert (np.sum([chain.held_out for chain in crossed.chains], axis=0) == 1).all()


def test_the_published_procedure_is_marked_as_no_evidence(droplets, cache, tmp_path):
    metrics, report = train(cache, tmp_path, f"data.root={droplets}", "protocol=paper", "model.epochs=1")
    assert "are not valid evidence" in report
    assert metrics["holdout_accuracy_p"] is None
    assert pd.read_csv(tmp_path / "patches.csv").groupby("path").held_out.nunique().max() == 2


def test_a_folder_without_labels_is_clustered_by_its_families(droplets, cache, tmp_path):
    (tmp_path / "flat").mkdir()
    for path in droplets.glob("*/*"):
        shutil.copy(path, tmp_path / "flat" / f"{path.parent.name}{path.name}")
    metrics, report = train(cache, tmp_path / "run", f"data.root={tmp_path / 'flat'}", "model.families=2")
    assert metrics["variants_differ_p"] is metrics["holdout_accuracy"] is None
    assert len(metrics["cluster_sizes"]) == 2
    assert "nothing was tested" in report


def test_a_design_that_cannot_tell_says_so(droplets, cache, tmp_path):
    rows = [f"{path},{path.parent.name},day of {path.parent.name}" for path in sorted(droplets.glob("*/*"))]
    (tmp_path / "days.csv").write_text("\n".join(["path,label,day", *rows]))
    metrics, report = train(cache, tmp_path / "run", f"data.manifest={tmp_path / 'days.csv'}")
    assert metrics["variants_differ_p"] == 1
    assert "The design cannot tell whether the variants differ" in report
    assert "No difference" not in report


def test_an_empty_cluster_is_a_finding(droplets, cache, tmp_path, monkeypatch):
    monkeypatch.setattr("dem.training.fine_tuner.FineTuner.logits", lambda _, __, rows: np.eye(3)[rows * 0 + 1])
    outcome = tiny_study(data={"root": droplets}, model={"epochs": 1}).run(tmp_path, cache)
    assert outcome.metrics["cluster_sizes"][1:] == [0, 0]
    assert any("No patch ended in cluster 2 and cluster 3" in paragraph for paragraph in outcome.finding)


def test_the_concentrations_of_a_real_mixture_differ(real_data, cache, device):
    try:
        dem.TextureStudy().model.backbone.fetch()
    except dem.DemError as error:
        pytest.skip(str(error))
    data = {"root": real_data / "coffee-ring-salts/CaSO4_MgSO4_Na2SO4", "pattern": "*_{label}_*"}
    metrics = helpers.analyse(dem.TextureStudy(data=data, trainer={"accelerator": device}), cache).metrics
    assert metrics["n_images"] == 15
    assert metrics["variants_differ_p"] < 0.05


def test_an_image_is_prepared_once_and_takes_little_of_the_cache(tmp_path, monkeypatch):
    simulator = {"droplets": 4, "days": 0, "width": 960, "height": 720}
    study = dem.TextureStudy(data={"simulator": simulator}, model={"backbone": TINY_NETWORK, "epochs": 1})
    cache, prepared, picture = dem.Cache(tmp_path), [], ImageSet.picture
    monkeypatch.setattr(
        ImageSet, "picture", lambda images, row, *rest: prepared.append(row) or picture(images, row, *rest)
    )
    images = helpers.analyse(study, cache).data.images
    Checks.of(images, study.preparation, cache)
    assert sorted(prepared) == list(range(12))
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors")) < 12 * 0.4e6
