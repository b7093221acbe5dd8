"""What makes a stylized picture good, measured by the encoder of `base`."""

import torch
from torch import Tensor
from torch.nn import functional as F

from scumble.pipeline.fit_options import FitConfig
from scumble.pipeline.network import Stylizer, adain, channel_stats
from scumble.pipeline.weights import load_stylizer

RANGE_WEIGHT = 20
RECONSTRUCTED_SHARE = 1 / 8


def rebuilt_count(batch_size: int, step: int) -> int:
    """Counted across steps, so that batches of fewer than eight keep the share."""
    before, after = (int(batch_size * at * RECONSTRUCTED_SHARE) for at in (step, step + 1))
    return after - before


def _same_encoder(first: Stylizer, second: Stylizer) -> bool:
    ours, its = list(first.encoder.parameters()), list(second.encoder.parameters())
    return len(ours) == len(its) and all(map(torch.equal, ours, its))


class Loss:
    def __init__(self, network: Stylizer, config: FitConfig, device: torch.device) -> None:
        self._network, self._config = network, config
        self._judge = load_stylizer("base").to(device)
        self._teacher = load_stylizer(config.teacher).to(device) if config.teacher else None
        self._network_shares, self._teacher_shares = (
            other is not None and _same_encoder(other, self._judge)
            for other in (network, self._teacher)
        )

    def terms(self, contents: Tensor, styles: Tensor, own: int) -> dict[str, Tensor]:
        """Each weighted term, for images (B, 3, H, W). The first `own` are their own style."""
        config, judge = self._config, self._judge
        styles = torch.cat([contents[:own], styles[own:]])
        with torch.no_grad():
            *_, structure, features = judge.scales(contents)
            wanted = [channel_stats(scale) for scale in judge.scales(styles)]
            target = adain(features, wanted[-1])

        def paint(stylizer: Stylizer, shares_encoder: bool) -> Tensor:
            """With the judge's encoder, only the decoding is left to do."""
            whole = stylizer.decode(target) if shares_encoder else stylizer(contents, styles)
            return whole[..., : config.crop, : config.crop].float()

        images = paint(self._network, self._network_shares)
        scales = list(judge.scales(images))

        # Twice the mean over both statistics is the means' error plus the deviations'.
        style = [2 * F.mse_loss(channel_stats(s), w) for s, w in zip(scales, wanted, strict=True)]
        misses = (images[:own] - contents[:own]).abs()
        terms = {
            "content": F.mse_loss(scales[-1].float(), target.float()),
            "style": config.style_weight * torch.stack(style).sum(),
            "reconstruction": config.reconstruction_weight * misses.sum() / max(misses.numel(), 1),
            "range": RANGE_WEIGHT * (images - images.clamp(0, 1)).abs().mean(),
        }
        if config.structure_weight:
            ours, theirs = (F.instance_norm(scale.float()) for scale in (scales[2], structure))
            terms["structure"] = config.structure_weight * F.mse_loss(ours, theirs)
        if self._teacher:
            with torch.no_grad():
                lesson = paint(self._teacher, self._teacher_shares).clamp(0, 1)
                finest_first = judge.scales(lesson)
                _, detail = next(finest_first), next(finest_first)
            # Pixels alone would reward a blur, so relu2_1 counts too.
            distance = F.l1_loss(images, lesson) + F.l1_loss(scales[1].float(), detail.float())
            terms["teacher"] = config.teacher_weight * distance
        return terms
