"""Cards and clusters, on mocks."""

import pytest
import torch

import dem
from dem.features.deep import Deep
from dem.training.devices import Devices
from dem.training.float32 import true_float32
from dem.training.prediction import apply
from dem.training.processes import cluster_environment
from dem.training.runner import Runner
from tests.helpers import TINY_NETWORK, noise

SBATCH = {"SLURM_JOB_NAME": "job", "SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
SRUN = SBATCH | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}


def devices(**config):
    return Devices.of(dem.TrainerConfig(**config))


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr("os.environ", variables := {})
    return variables


@pytest.fixture
def card(monkeypatch, environment):
    def install(capability, count=1, available=True):
        monkeypatch.setattr("torch.cuda.is_available", lambda: available)
        monkeypatch.setattr("torch.cuda.device_count", lambda: count * available)
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "compute_90"])
        monkeypatch.setattr("torch.cuda.get_device_capability", lambda: capability)
        monkeypatch.setattr("torch.cuda.get_device_name", lambda *_: "Tesla")
        monkeypatch.setattr("dem.training.devices._listed_card", lambda: "Tesla")

    return install


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (9, 0), (12, 0)])
def test_a_card_with_kernels_is_used_and_named(card, capability):
    card(capability)
    assert (devices().own, devices().name, devices().idle_card) == (torch.device("cuda", 0), "Tesla", None)


@pytest.mark.parametrize(("asked", "cards"), [("auto", [0, 1, 2]), (-1, [0, 1, 2]), (2, [0, 1]), ([2], [2])])
def test_devices_take_lightnings_values(card, asked, cards):
    assert devices(devices="auto", accelerator="cpu").of_node == [torch.device("cpu")]
    card((9, 0), count=3)
    assert [device.index for device in devices(devices=asked).of_node] == cards


@pytest.mark.parametrize(
    ("available", "cuda", "cause"),
    [(True, "13.0", "no kernels.*CUDA 12.6"), (False, None, "CPU alone.*Windows"), (False, "13.0", "driver")],
)
def test_an_unusable_card_is_explained_and_a_reserved_one_stops_the_run(
    card, environment, monkeypatch, available, cuda, cause
):
    card((7, 0), available=available)
    monkeypatch.setattr("torch.version.cuda", cuda)
    name, trouble = devices().name, devices().idle_card
    assert name.startswith("CPU")
    with pytest.raises(dem.DemError, match=cause) as refusal:
        devices(accelerator="cuda")
    assert trouble in str(refusal.value)
    environment["SLURM_JOB_GPUS"] = "0"
    with pytest.raises(dem.DemError, match=f"reserved a GPU.*{cause}"):
        devices()
    assert (devices(accelerator="cpu").name, devices(accelerator="cpu").idle_card) == (name, None)


@pytest.mark.parametrize(
    ("variables", "starter", "rank"),
    [
        (SBATCH, "Lightning", 0),
        (SBATCH | {"LOCAL_RANK": "1"}, "Lightning", 1),
        (SBATCH | {"SLURM_JOB_NAME": "interactive"}, "Lightning", 0),
        (SBATCH | TORCHRUN, "TorchElastic", 1),
        (SBATCH | {"SLURM_STEP_NUM_TASKS": "1"} | TORCHRUN, "TorchElastic", 1),
        (SBATCH | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_NAME": "bash"}, "Lightning", 0),
        (SRUN, "SLURM", 1),
        (SRUN | {"SLURM_JOB_NAME": "interactive"}, "SLURM", 1),
    ],
)
def test_ranks_come_from_whatever_started_the_processes(environment, variables, starter, rank):
    environment |= variables
    assert type(cluster_environment(devices=2, nodes=1)).__name__ == f"{starter}Environment"
    assert (devices(devices=2, accelerator="cpu").rank, devices(accelerator="cpu").rank) == (rank, 0)


def test_a_task_that_sees_only_its_own_card_takes_it(card, environment):
    card((9, 0), count=1)
    with pytest.raises(dem.DemError, match="needs 2 GPUs"):
        devices(devices=2)
    environment |= SRUN
    assert devices(devices=2).own == torch.device("cuda", 0)
    card((9, 0), count=2)
    assert devices(devices=2).own == torch.device("cuda", 1)
    with pytest.raises(dem.DemError, match="srun started 2 processes"):
        cluster_environment(devices=4, nodes=1)


@pytest.mark.parametrize(
    "loosen",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
    ],
)
def test_measurements_are_float32_under_either_set_of_flags_and_leave_them(loosen):
    backends = torch.backends
    operations = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    with true_float32():  # which also undoes this test
        loosen()
        before = [operation.fp32_precision for operation in operations]
        with true_float32():
            assert {operation.fp32_precision for operation in operations} == {"ieee"}
            assert not backends.cuda.matmul.allow_tf32
            assert not backends.cudnn.allow_tf32
        assert [operation.fp32_precision for operation in operations] == before


def test_a_batch_is_bounded_in_pixels_whatever_the_views(cache):
    family = Deep(backbone=TINY_NETWORK, size=256, views=8)
    network, sizes = family.network(), []
    network.encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    assert len(apply(Runner(dem.TrainerConfig(accelerator="cpu"), cache), "", network, noise(0, (9, 256, 256, 3)))) == 9
    assert max(sizes) * 256**2 <= 2**18
