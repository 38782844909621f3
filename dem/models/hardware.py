"""Where networks run. Nothing here changes the method."""

import logging
import os
import signal
import warnings
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from dem.runs.errors import DemError
from dem.runs.settings import Settings

if TYPE_CHECKING:
    import torch
    from pytorch_lightning import Callback, Trainer


class Hardware(Settings):
    """The devices, and how they are used.

    Attributes:
        accelerator: "auto" is CUDA if there is a card.
        devices, nodes: With more than one process in all, training runs through DDP. They share each batch.
        bf16: Train in mixed precision, if the device can. Measurements are always float32.
        resident: Keep stored activations on the device, if they fit.
        fused: Use the fused optimiser on a GPU too.
        compile: Train through `torch.compile`, with CUDA graphs on a GPU.
        workers: Processes that augment, when all layers are trained.
    """

    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    devices: PositiveInt = 1
    nodes: PositiveInt = 1
    bf16: bool = False
    resident: bool = False
    fused: bool = False
    compile: bool = False
    workers: NonNegativeInt = 0

    @property
    def processes(self) -> int:
        return self.devices * self.nodes

    @property
    def rank(self) -> int:
        """Of this process, from whatever started it: torchrun, srun or Lightning."""
        return self._from_environment("RANK", "SLURM_PROCID", "LOCAL_RANK")

    @property
    def device(self) -> "torch.device":
        import torch

        if self.accelerator == "cpu" or (self.accelerator == "auto" and not torch.cuda.is_available()):
            return torch.device("cpu")
        if (cards := torch.cuda.device_count()) < self.devices:
            raise DemError(f"The run needs {self.devices} GPUs, and torch finds {cards}. Try trainer.accelerator=cpu.")
        return torch.device("cuda", self._from_environment("LOCAL_RANK", "SLURM_LOCALID"))

    @property
    def has_bf16(self) -> bool:
        """In hardware: emulating it is far slower than float32."""
        import torch

        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return any(present for name, present in torch.cpu.get_capabilities().items() if name.endswith("bf16"))

    def key(self) -> tuple[object, ...]:
        """What changes the rounding of a training."""
        return self.device.type, self.processes, self.bf16, self.fused, self.compile

    def trainer(self, training: bool, callbacks: "list[Callback] | None" = None, **options: Any) -> "Trainer":
        """A Lightning trainer that prints and writes nothing. Only training is distributed or in mixed precision."""
        from pytorch_lightning import Trainer
        from pytorch_lightning.plugins.environments import (
            LightningEnvironment,
            SLURMEnvironment,
            TorchElasticEnvironment,
        )

        for library in ("pytorch_lightning", "lightning_fabric"):
            logging.getLogger(library).setLevel(logging.ERROR)
            warnings.filterwarnings("ignore", module=library)
        device, environment = self.device, LightningEnvironment()
        options["devices"] = [device.index] if device.type == "cuda" else 1
        if training and self.processes > 1:
            options |= {"strategy": "ddp", "devices": self.devices, "num_nodes": self.nodes}
            if self._started_by_srun:
                environment = SLURMEnvironment(auto_requeue=False)  # type: ignore[assignment]  # submitit requeues
            elif TorchElasticEnvironment.detect():
                environment = TorchElasticEnvironment()  # type: ignore[assignment]
            elif self.nodes > 1:
                raise DemError("trainer.nodes needs a process on each node: use launcher=slurm, srun or torchrun.")
        return Trainer(
            accelerator=device.type,
            precision="bf16-mixed" if training and self.bf16 and self.has_bf16 else "32-true",
            barebones=True,
            use_distributed_sampler=False,
            plugins=[environment],
            callbacks=[*(callbacks or []), _hands_off_sigterm()],
            **options,
        )

    @property
    def _started_by_srun(self) -> bool:
        return os.environ.get("SLURM_NTASKS") == str(self.processes)

    def _from_environment(self, *names: str) -> int:
        usable = [name for name in names if name in os.environ and ("SLURM" not in name or self._started_by_srun)]
        return int(os.environ[usable[0]]) if usable and self.processes > 1 else 0


def _hands_off_sigterm() -> "Callback":
    """Lightning exits on SIGTERM, which submitit must outlive to requeue the job: give the signal back."""
    from pytorch_lightning.callbacks import LambdaCallback

    handler = signal.getsignal(signal.SIGTERM)

    def restore(*_: object) -> None:
        if signal.getsignal(signal.SIGTERM) != handler:
            signal.signal(signal.SIGTERM, handler)

    return LambdaCallback(on_train_start=restore, on_predict_start=restore)
