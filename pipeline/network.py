"""The AdaIN encoder-decoder. Images are RGB in 0 to 1."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EPSILON = 1e-5
UPSAMPLED_LAYERS = (1, 5, 7)


def channel_stats(features: Tensor) -> Tensor:
    """Map features (B, C, H, W) to float32 (B, 2, C): each channel's mean and deviation."""
    # A deviation above 256 gives a variance that float16 cannot hold.
    features = features.float()
    mean = features.mean(dim=(2, 3), keepdim=True)
    count = features.shape[2] * features.shape[3]
    variance = (features - mean).square().sum(dim=(2, 3)) / (count - 1)
    return torch.stack([mean.flatten(1), (variance + EPSILON).sqrt()], dim=1)


def adain(features: Tensor, style: Tensor, strength: float = 1.0) -> Tensor:
    """Give features (B, C, H, W) the `channel_stats` in style (B, 2, C), blended by strength."""
    mean, deviation = channel_stats(features).unbind(1)
    gain = style[:, 1] / deviation
    scale = strength * gain + (1 - strength)
    shift = strength * (style[:, 0] - gain * mean)
    styled = features.float() * scale[:, :, None, None] + shift[:, :, None, None]
    return styled.to(features.dtype)


class Conv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, padding_mode="reflect")

    def after_upsampling(self, x: Tensor) -> Tensor:
        """Equal to this layer on `x` doubled by nearest neighbour, for 4/9 of the multiplications.

        Neighbouring taps see the same pixel, so their weights add up to a 4×4 transposed kernel,
        and reflecting the doubled image is replicating the small one.
        """
        taps = F.pad(self.weight.flip(2, 3).transpose(0, 1), (1, 1, 1, 1))
        taps = taps[:, :, 1:] + taps[:, :, :-1]
        kernel = taps[..., 1:] + taps[..., :-1]
        padded = F.pad(x, (1, 1, 1, 1), mode="replicate")
        return F.conv_transpose2d(padded, kernel, self.bias, stride=2, padding=3)


class Stylizer(nn.Module):
    """`widths` are the channels at the four scales. VGG-16 has 3 `deep_layers`, VGG-19 has 4."""

    def __init__(self, widths: Sequence[int], deep_layers: int = 3) -> None:
        super().__init__()
        a, b, c, d = widths
        encoder = [3, a, a, b, b, *[c] * deep_layers, d]
        decoder = [d, c, c, c, c, b, b, a, a, 3]
        self.encoder = nn.ModuleList(Conv(*channels) for channels in pairwise(encoder))
        self.decoder = nn.ModuleList(Conv(*channels) for channels in pairwise(decoder))
        self.widths = tuple(widths)

    def scales(self, x: Tensor) -> Iterator[Tensor]:
        """The first feature map of each scale: VGG's relu1_1 to relu4_1."""
        firsts = (0, 2, 4, len(self.encoder) - 1)
        for index, layer in enumerate(self.encoder):
            if index in firsts[1:]:
                x = F.max_pool2d(x, 2, ceil_mode=True)
            x = layer(x).relu_()
            if index in firsts:
                yield x

    def encode(self, images: Tensor) -> Tensor:
        for features in self.scales(images):  # noqa: B007 - a list would keep every scale alive
            pass
        return features

    def decode(self, x: Tensor) -> Tensor:
        """Unclamped images, 8 times the size of the features."""
        for index, layer in enumerate(self.decoder):
            assert isinstance(layer, Conv)
            x = layer.after_upsampling(x) if index in UPSAMPLED_LAYERS else layer(x)
            if index < len(self.decoder) - 1:
                x = x.relu_()
        return x

    def forward(self, content: Tensor, style: Tensor, strength: float = 1.0) -> Tensor:
        features = adain(self.encode(content), channel_stats(self.encode(style)), strength)
        return self.decode(features)[..., : content.shape[2], : content.shape[3]]
