"""Training as it is usually done: a DataLoader, Pillow transforms and Dream as its paper prints it.

    python -m benchmarks.usual_train SETTINGS_AS_JSON

`careful` adds bfloat16, channels-last and torch.compile. Prints the last epoch's images a second.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import joblib
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import datasets, models, transforms


def printed_dream(features: Any, images: Tensor, styles: Tensor) -> Tensor:
    images = images.detach().requires_grad_()
    content, style = features(images), features(styles).detach()
    (variance, mean), (style_variance, style_mean) = (
        torch.var_mean(z.float(), dim=(2, 3), keepdim=True) for z in (content, style)
    )
    styled = (content - mean) / (variance + 1e-5).sqrt() * style_variance.sqrt() + style_mean
    styled.norm().backward()
    assert images.grad is not None
    step = (images.grad - images.grad.mean()) / images.grad.std()
    return (images + 0.3 * step).clamp(-2.1, 2.6).detach()


def main(
    dataset: str, backbone: str, size: int, epochs: int, dream: bool, careful: bool, device: str
) -> None:
    finish = [transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.225] * 3)]
    augment = [
        transforms.RandomResizedCrop(size, (0.8, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.4, 0.4, 0.4, 0.4),
    ]

    def loader(training: bool) -> DataLoader[Any]:
        first = augment if training else [transforms.Resize((size, size))]
        transform = transforms.Compose([*first, *finish])
        images: ConcatDataset[Any] = ConcatDataset(
            [datasets.ImageFolder(domain, transform) for domain in sorted(Path(dataset).iterdir())]
        )
        part = Subset(images, [at for at in range(len(images)) if (at % 10 > 0) == training])
        workers, pin = joblib.cpu_count(), device == "cuda"
        return DataLoader(
            part,
            128,
            training,
            num_workers=workers,
            pin_memory=pin,
            drop_last=training,
            persistent_workers=True,
            # Linux's default, a fork server, would add importing torch to the baseline's time.
            multiprocessing_context="fork" if sys.platform == "linux" else None,
        )

    layout = torch.channels_last if careful else torch.contiguous_format
    model = models.get_model(backbone, num_classes=7).to(device, memory_format=layout)
    features = nn.Sequential(*list(model.children())[:-2])
    network, extractor = (torch.compile(m) if careful else m for m in (model, features))
    optimizer = torch.optim.SGD(model.parameters(), 0.004, momentum=0.9, weight_decay=1e-4)
    training, validation = loader(True), loader(False)
    for _ in range(epochs):
        began = time.perf_counter()
        model.train()
        for images, labels in training:
            images, labels = images.to(device, memory_format=layout), labels.to(device)
            with torch.autocast(device, torch.bfloat16, enabled=careful):
                dreams = printed_dream(extractor, images, images.roll(1, 0)) if dream else None
                logits = network(images)
                loss = F.cross_entropy(logits, labels)
                if dreams is not None:
                    softened = [(z / 10).log_softmax(1) for z in (network(dreams), logits)]
                    loss += F.kl_div(
                        softened[0], softened[1], reduction="batchmean", log_target=True
                    )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            for images, labels in validation:
                int((model(images.to(device)).argmax(1).cpu() == labels).sum())
    rate = 128 * len(training) / (time.perf_counter() - began)
    print(json.dumps({"rate": rate, "steps": len(training)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
