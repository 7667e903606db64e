"""CT numbers on a wrong scale, and as real scanners and patients may vary them. Each takes slices in HU."""

import numpy as np

from worker.intake.hounsfield import hounsfield_fault, preview


def fault_of(images, field_of_view_mm):
    previews = [preview(image) for image in images.clip(-(2**14), 2**14).astype(np.int16)]
    return hounsfield_fault(previews, field_of_view_mm)


def without_fat(hu):
    return np.where((hu > -200) & (hu < 0), 40 + hu % 9, hu)


def with_noise(hu, at_512):
    return hu + np.random.default_rng(0).standard_normal(hu.shape, np.float32) * at_512 * hu.shape[1] / 512


def middle(hu):
    quarter = hu.shape[1] // 4
    return hu[:, quarter:-quarter, quarter:-quarter]


WRONG_SCALES = {
    "intercept lost": lambda hu: hu + 1024,
    "intercept twice": lambda hu: hu - 1024,
    "120 too high": lambda hu: hu + 120,
    "120 too low": lambda hu: hu - 120,
    "120 too low, and cut off at -1024": lambda hu: (hu - 120).clip(min=-1024),
    "200 too low": lambda hu: hu - 200,
    "doubled": lambda hu: hu * 2,
    "doubled, and cut off at -1024": lambda hu: (hu * 2).clip(min=-1024),
    "doubled before the intercept": lambda hu: (hu + 1024) * 2 - 1024,
    "a quarter too steep": lambda hu: hu * 1.25,
    "a fifth too flat": lambda hu: hu * 0.8,
    "halved": lambda hu: hu / 2,
    "halved before the intercept": lambda hu: (hu + 1024) / 2 - 1024,
    "inverted": lambda hu: 2047 - hu,
    "8 bits in a lung window": lambda hu: (hu.clip(-1350, 150) + 1350) // 6,
    "a soft-tissue window": lambda hu: hu.clip(-160, 240),
    "bytes swapped": lambda hu: (hu + 1024).astype("i2").byteswap().astype(int) - 1024,
}

REAL_VARIATIONS = {
    "24 high": lambda hu: hu + 24,
    "24 low": lambda hu: hu - 24,
    "cut off at -1024": lambda hu: hu.clip(min=-1024),
    "heart only": middle,
    "no fat": without_fat,
    "no fat, heart only": lambda hu: middle(without_fat(hu)),
    "very low dose": lambda hu: with_noise(hu, 250),
    "very low dose, cut off at -1024": lambda hu: with_noise(hu, 250).clip(min=-1024),
    "70 kV": lambda hu: with_noise(np.where(hu > -200, hu * 1.35, hu), 100),
    "strong contrast": lambda hu: np.where((hu > 70) & (hu < 300), hu * 2, hu),
    "expiration": lambda hu: np.where((hu > -950) & (hu < -400), hu + 200, hu),
    "ground glass": lambda hu: np.where((hu > -930) & (hu < -500), hu + 550, hu),
    "air outside the body masked": lambda hu: np.where(
        np.maximum.accumulate(hu > -500, 2) & np.maximum.accumulate(hu[..., ::-1] > -500, 2)[..., ::-1],
        hu,
        -2048,
    ),
}
