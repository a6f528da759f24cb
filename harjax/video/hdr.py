"""HDR pictures as their SDR twins would look, after ITU-R BT.2100 and BT.2408."""

import functools

import cv2
import numpy as np

PQ, HLG = 16, 18  # the transfer characteristics' codes in H.273

_REFERENCE_WHITE = 203.0  # nits; SDR's white
_HLG_PEAK, _HLG_GAMMA = 1000.0, 1.2
_KNEE = 0.85  # light above this share of white is rolled off, so highlights keep some detail
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def to_sdr(rgb: np.ndarray, transfer: int) -> np.ndarray:
    """uint16 BT.2020 R'G'B' `[H, W, 3]` gives uint8 BT.709."""
    light = _light_table(transfer)[rgb]
    if transfer == HLG:
        light *= (light @ _LUMINANCE)[..., None] ** (_HLG_GAMMA - 1) * _HLG_PEAK
    light = cv2.transform(light, _BT2020_TO_BT709 / _REFERENCE_WHITE).clip(0)
    excess = (light - _KNEE).clip(0)
    light += (1 - _KNEE) * np.tanh(excess / (1 - _KNEE)) - excess
    return (255 * light ** (1 / 2.4) + 0.5).astype(np.uint8)


@functools.cache
def _light_table(transfer: int) -> np.ndarray:
    """For each code value: nits on the display for PQ, and scene light from 0 to 1 for HLG."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        light = 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return light.astype(np.float32)
