"""Choosing a device, and moving work to and from it without waiting."""

import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from scumble.data.progress import say
from scumble.manifests.errors import ScumbleError, first_line


def choose_devices(names: str | None) -> list[torch.device]:
    """The devices in a comma-separated list; by default every GPU, or else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpus = gpus if torch.cuda.is_available() else []
    present = [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]
    if names is None or names == "auto" or (names == "cuda" and gpus):
        return [torch.device(name) for name in gpus or present[:1]]
    chosen = [name.strip().lower() for name in names.split(",")]
    for name in chosen:
        if name not in present:
            raise ScumbleError(
                f"This machine has no device {name!r}. Set --device to {' or '.join(present)}."
            )
    return [torch.device(name) for name in chosen]


def use_device(name: str | None, index: int = 0) -> torch.device:
    """Pick one of `choose_devices(name)` and make this process ready to work on it."""
    # Else each large CPU tensor faults in 4 KB at a time. torch reads this at its first allocation.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    devices = choose_devices(name)
    device = devices[index % len(devices)]
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type} ({platform.machine()}, {torch.get_num_threads()} threads)"


def fast_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 where the device has it. A dream's gradient overflows float16, so else float32."""
    native = has_bfloat16(device)
    return torch.autocast(device.type if native else "cpu", torch.bfloat16, enabled=native)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def should_compile(asked: bool | None, device: torch.device, long: bool) -> bool:
    """As the user asked, or else for a long job on CUDA."""
    wanted = long and device.type == "cuda" if asked is None else asked
    return wanted and can_compile(device)


@cache
def can_compile(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # A missing compiler, Triton or header each fail their own way.
        say(f"Running uncompiled: torch.compile fails here ({first_line(error)}).")
        return False
    return True


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def download(tensor: Tensor) -> Callable[[], NDArray[Any]]:
    """Start a copy to the host. Any thread may call the result to wait for it."""
    if not tensor.is_cuda:
        return tensor.cpu().numpy
    host, copied = tensor.to("cpu", non_blocking=True), torch.cuda.Event(blocking=True)
    copied.record(torch.cuda.current_stream(tensor.device))

    def wait() -> NDArray[Any]:
        copied.synchronize()
        return host.numpy()

    return wait


def to_unit(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Map uint8 (B, H, W, 3) to channels-last (B, 3, H, W) in 0 to 1."""
    return pixels.permute(0, 3, 1, 2).to(dtype).div_(255)


def to_pixels(images: Tensor) -> Tensor:
    """Map (B, 3, H, W) in 0 to 1 to uint8 (B, H, W, 3)."""
    scaled = images.float().mul(255).round_().clamp_(0, 255)
    return scaled.to(torch.uint8).permute(0, 2, 3, 1).contiguous()
