"""What a sheet of dreams shows."""

from dataclasses import dataclass

from scumble.data.options import Options, option


@dataclass(frozen=True, kw_only=True)
class DreamView(Options):
    examples: int = option(6, "Images to dream.", 1, 48)
    dream_iterations: int = option(10, "Steps of gradient ascent for a dream.", 1, 1000)
    dream_step: float = option(0.09, "A dream's step size, in normalised pixels.", 0, 100)
    pgd_iterations: int = option(10, "Steps of a PGD perturbation.", 1, 1000)
    pgd_radius: float = option(2.0, "Its root mean square at most, in levels of 255.", 0.01, 255)
