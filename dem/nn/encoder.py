"""A timm network from pixels to embeddings, and how to cut it into a frozen trunk and a trained tail."""

from copy import deepcopy
from typing import Any, Literal

from timm.models import group_parameters
from torch import Tensor, fx, nn
from torchvision.transforms.v2.functional import normalize


class Normalise(nn.Module):
    """Turns uint8 (B, H, W) or (B, H, W, 3) into the normalised colour images that the network was pretrained on."""

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def forward(self, pixels: Tensor) -> Tensor:
        colour = pixels if pixels.ndim == 4 else pixels[..., None].expand(-1, -1, -1, 3)
        return normalize((colour.contiguous() / 255).permute(0, 3, 1, 2), self.mean, self.std, inplace=True)


class Encoder(nn.Module):
    """Turns uint8 images into embeddings, each of `width` numbers."""

    width: int

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.normalise = Normalise(list(network.pretrained_cfg["mean"]), list(network.pretrained_cfg["std"]))
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(self.normalise(pixels))

    def with_trained(self, trained_stages: int | Literal["all"]) -> "Encoder":
        """A copy in which only the last stages require gradients."""
        whole = deepcopy(self)
        stages = whole._stages()
        frozen = 0 if trained_stages == "all" else max(len(stages) - trained_stages, 0)
        for stage in stages[:frozen]:
            for parameter in stage:
                parameter.requires_grad = False
        return whole

    def cut(self, trained_stages: int | Literal["all"]) -> tuple[nn.Module, nn.Module]:
        """A frozen trunk and a tail with the trained stages, such that `tail(trunk(x)) == self(x)`.

        Where no single tensor separates the two, the trunk is the identity and the tail holds the frozen layers.
        """
        whole = self.with_trained(trained_stages)
        if trained_stages == 0:
            return whole, nn.Identity()
        if all(parameter.requires_grad for parameter in whole.parameters()):
            return nn.Identity(), whole
        try:
            return _split(whole)
        except (fx.proxy.TraceError, RuntimeError, TypeError, ValueError):
            return nn.Identity(), whole

    def _stages(self) -> list[list[nn.Parameter]]:
        """timm's coarse groups of layers. A group of norms alone joins the one before it."""
        stages: list[list[nn.Parameter]] = []
        for group in group_parameters(self.network, self.network.group_matcher(coarse=True), True).values():
            if stages and all(parameter.ndim == 1 for parameter in group):
                stages[-1] += group
            else:
                stages.append(group)
        return stages


class _StageTracer(fx.Tracer):
    """Looks only into the modules that the cut passes through."""

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return len({parameter.requires_grad for parameter in module.parameters()}) < 2


def _split(whole: nn.Module) -> tuple[nn.Module, nn.Module]:
    """Cut the traced network before its first trained layer. All that depends on a trained layer is `late`."""
    graph = _StageTracer().trace(whole)
    trained = {name for name, parameter in whole.named_parameters() if parameter.requires_grad}
    late: list[fx.Node] = []
    for node in graph.nodes:
        is_trained = node.op in ("call_module", "get_attr") and any(
            f"{name}.".startswith(f"{node.target}.") for name in trained
        )
        if is_trained or any(source in late for source in node.all_input_nodes):
            late.append(node)
    (boundary,) = {source for node in late for source in node.all_input_nodes if source not in late}

    trunk, tail = fx.Graph(), fx.Graph()
    early: dict[fx.Node, fx.Node] = {}
    copies = {boundary: tail.placeholder("activations")}
    for node in graph.nodes:
        part, known = (tail, copies) if node in late else (trunk, early)
        known[node] = part.node_copy(node, known.__getitem__)
    trunk.output(early[boundary])
    return fx.GraphModule(whole, trunk).eval(), fx.GraphModule(whole, tail).eval()
