"""Cards and clusters, on mocks."""

import pytest
import torch

import dem
from dem.features.deep import Deep
from dem.training.prediction import apply, measuring
from dem.training.processes import cluster_environment
from tests.helpers import TINY_NETWORK, noise

SBATCH = {"SLURM_JOB_NAME": "job", "SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
SRUN = SBATCH | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}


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
    assert (dem.TrainerConfig().device, dem.TrainerConfig().describe()) == (torch.device("cuda", 0), ("Tesla", None))


@pytest.mark.parametrize(
    ("available", "cuda", "cause"),
    [(True, "13.0", "no kernels.*CUDA 12.6"), (False, None, "CPU alone.*Windows"), (False, "13.0", "driver")],
)
def test_an_unusable_card_is_explained_and_a_reserved_one_stops_the_run(
    card, environment, monkeypatch, available, cuda, cause
):
    card((7, 0), available=available)
    monkeypatch.setattr("torch.version.cuda", cuda)
    name, trouble = dem.TrainerConfig().describe()
    assert name.startswith("CPU")
    with pytest.raises(dem.DemError, match=cause) as refusal:
        dem.TrainerConfig(accelerator="cuda").describe()
    assert trouble in str(refusal.value)
    environment["SLURM_JOB_GPUS"] = "0"
    with pytest.raises(dem.DemError, match=f"reserved a GPU.*{cause}"):
        dem.TrainerConfig().describe()
    assert dem.TrainerConfig(accelerator="cpu").describe() == (name, None)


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
    hardware = dem.TrainerConfig(devices=2)
    assert (type(cluster_environment(hardware)).__name__, hardware.rank) == (f"{starter}Environment", rank)
    assert dem.TrainerConfig().rank == 0


def test_a_task_that_sees_only_its_own_card_takes_it(card, environment):
    card((9, 0), count=1)
    with pytest.raises(dem.DemError, match="needs 2 GPUs"):
        dem.TrainerConfig(devices=2).describe()
    environment |= SRUN
    assert dem.TrainerConfig(devices=2).device == torch.device("cuda", 0)
    card((9, 0), count=2)
    assert dem.TrainerConfig(devices=2).device == torch.device("cuda", 1)
    with pytest.raises(dem.DemError, match="srun started 2 processes"):
        cluster_environment(dem.TrainerConfig(devices=4))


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
    with measuring(torch.device("cpu")):  # which also undoes this test
        loosen()
        before = [operation.fp32_precision for operation in operations]
        with measuring(torch.device("cpu")):
            assert {operation.fp32_precision for operation in operations} == {"ieee"}
            assert not backends.cuda.matmul.allow_tf32
            assert not backends.cudnn.allow_tf32
        assert [operation.fp32_precision for operation in operations] == before


def test_a_batch_is_bounded_in_pixels_whatever_the_views():
    family = Deep(backbone=TINY_NETWORK, size=256, views=8)
    network, sizes = family.network(), []
    network.encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    assert len(apply(network, noise(0, (9, 256, 256, 3)), torch.device("cpu"))) == 9
    assert max(sizes) * 256**2 <= 2**18
