"""Circular delays of any real size, as phase ramps on a spectrum."""

import numpy as np

# Delays are searched in steps of 1/32 volume, which costs a smooth series under 1% of its norm.
STEPS_PER_VOLUME = 32


def phase_ramps(delays: np.ndarray, length: int) -> np.ndarray:
    """Return what multiplies an ``rfft`` spectrum to delay its series. Frequency is a new last axis."""
    ramps = np.exp(-2j * np.pi * np.multiply.outer(delays, np.fft.rfftfreq(length)))
    if length % 2 == 0:
        ramps[..., -1] = ramps[..., -1].real  # A real series has no phase at the Nyquist frequency.
    return ramps


class DelayGrid:
    """The allowed delays for series of one length, and the search for the best of them."""

    def __init__(self, length: int, max_delay: float) -> None:
        self.length = length
        self.zero = int(max_delay * STEPS_PER_VOLUME)
        self.delays = np.arange(-self.zero, self.zero + 1) / STEPS_PER_VOLUME
        self.ramps = phase_ramps(self.delays, length)
        self._gains = np.abs(self.ramps) ** 2
        self._real_ramps = np.ascontiguousarray(self.ramps.astype(np.complex64).view(np.float32).T)
        # Weights under which inner products of half spectra equal those of the series.
        frequencies = np.arange(length // 2 + 1)
        weights = np.sqrt(np.where(2 * frequencies % length == 0, 1, 2) / length)
        # At these lengths a product with the Fourier basis is faster than an FFT.
        self._basis = (np.fft.rfft(np.eye(length)) * weights).view(float)

    def spectra(self, series: np.ndarray) -> np.ndarray:
        return (series @ self._basis).view(complex)

    def series(self, spectra: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(spectra).view(float) @ self._basis.T

    def align(self, targets: np.ndarray, course: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit each row of ``targets`` by a scaled, delayed ``course``; both are spectra.

        Returns the scales, and indices into ``delays``: the peaks of the cross-correlations.
        """
        inverse_norms = 1 / np.sqrt(self._gains @ np.abs(course) ** 2 + 1e-30)
        cross = (targets * course.conj()).astype(np.complex64).view(np.float32)
        correlation = cross @ self._real_ramps
        correlation *= inverse_norms.astype(np.float32)
        best = np.abs(correlation).argmax(axis=1)
        scales = correlation[np.arange(len(best)), best] * inverse_norms[best]
        return scales, np.where(scales == 0, self.zero, best)
