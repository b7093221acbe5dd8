"""Stylizing as it is usually done: VGG-19 in float32, one image and one file at a time.

    python -m benchmarks.usual_stylize DATASET OUT RENDERS SIZE DEVICE

Prints the loop's images a second. The weights are random, which costs the same.
"""

import json
import random
import sys
import time
from itertools import pairwise
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms import functional as F


def convolutions(widths: list[int], before: dict[int, nn.Module]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for at, (inputs, outputs) in enumerate(pairwise(widths)):
        layers += [before[at]] if at in before else []
        layers += [nn.ReflectionPad2d(1), nn.Conv2d(inputs, outputs, 3), nn.ReLU()]
    return layers


@torch.no_grad()
def main(dataset: Path, out: Path, renders: int, size: int, device: str) -> None:
    pools: dict[int, nn.Module] = dict.fromkeys((2, 4, 8), nn.MaxPool2d(2, ceil_mode=True))
    ups: dict[int, nn.Module] = dict.fromkeys((1, 5, 7), nn.Upsample(scale_factor=2))
    encoding = convolutions([3, 64, 64, 128, 128, 256, 256, 256, 256, 512], pools)
    encoder = nn.Sequential(nn.Conv2d(3, 3, 1), *encoding).to(device)
    decoding = convolutions([512, 256, 256, 256, 256, 128, 128, 64, 64, 3], ups)
    decoder = nn.Sequential(*decoding[:-1]).to(device)

    def encode(path: Path) -> tuple[Tensor, Tensor, Tensor]:
        image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
        features = encoder(F.to_tensor(image)[None].to(device))
        variance, mean = torch.var_mean(features, dim=(2, 3), keepdim=True)
        return features, mean, (variance + 1e-5).sqrt()

    files, rng = sorted(dataset.glob("*/*/*")), random.Random(0)
    out.mkdir(parents=True)
    encode(files[0])
    began = time.perf_counter()
    for number in range(renders):
        content, style = rng.sample(files, 2)
        (features, mean, deviation), (_, style_mean, style_deviation) = map(
            encode, (content, style)
        )
        result = decoder((features - mean) / deviation * style_deviation + style_mean)
        F.to_pil_image(result[0].clamp(0, 1).cpu()).save(out / f"{number}.jpg")
    print(json.dumps({"rate": renders / (time.perf_counter() - began)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), sys.argv[5])
