"""From scores to probabilities, fitted to scores of people whom their machine had not seen."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from .intervals import proportion

_MAX_SLOPE = 100


def fit_calibration(scores: np.ndarray, labels: np.ndarray, repeats: int) -> np.ndarray:
    """Return (machines + 1) × classes: slopes and then offsets, whose softmax is the probabilities.

    The scores weigh the classes equally, so they get one common slope and the offsets are the log prevalences.
    With classes of one size, the most probable class is therefore the predicted one. Scores that run the wrong
    way say nothing of new people, and get a slope of 0.
    """
    prevalence = uninformed(np.bincount(labels), scores.shape[1])
    direction = np.zeros_like(prevalence)
    direction[:-1] = np.eye(prevalence.shape[1])[-scores.shape[1] :]

    def compute_loss(slope: float) -> float:
        logits = slope * scores @ direction[:-1] + prevalence[-1]
        return -log_softmax(logits, axis=1)[np.arange(len(labels)), labels].sum() / repeats + slope**2 / 2

    slope = minimize_scalar(compute_loss, bounds=(0, _MAX_SLOPE), method="bounded").x
    return prevalence + slope * direction


def uninformed(counts: np.ndarray, machines: int) -> np.ndarray:
    return np.vstack([np.zeros((machines, len(counts))), np.log(counts / counts.sum())])


def probabilities(calibration: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return people × classes."""
    return softmax(scores @ calibration[:-1] + calibration[-1], axis=1)


def calibration_curve(chances: np.ndarray, labels: np.ndarray, classes: list[str]) -> pd.DataFrame:
    """Return the predicted and the observed share of each class, in bins of about equal size."""
    rows = []
    for label in range(len(classes)) if len(classes) > 2 else [1]:
        order = np.argsort(chances[:, label], kind="stable")
        for people in np.array_split(order, int(np.clip(len(order) // 15, min(2, len(order)), 10))):
            observed = proportion(np.mean(labels[people] == label), len(people), 1).columns("observed")
            rows.append(
                {"label": classes[label], "n": len(people), "probability": chances[people, label].mean()} | observed
            )
    return pd.DataFrame(rows)
