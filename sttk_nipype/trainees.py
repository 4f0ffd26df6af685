"""Who trained a model. This is stored apart from the model, because it holds time series and hashes of IDs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np

from .methods.base import Features
from .numerics.kernels import squared_distances
from .scans.fingerprints import same_scans


@dataclass(frozen=True, eq=False)
class Trainees:
    """Neither list is in an order that says which fingerprint is whose."""

    id_digests: list[str] = field(default_factory=list)
    fingerprints: list[np.ndarray] = field(default_factory=list)
    signatures: np.ndarray | None = None
    """What a model of format version 1 holds in place of fingerprints."""

    @classmethod
    def of(cls, ids: Sequence[Any], runs: Sequence[Features], earlier: Trainees | None) -> Trainees:
        """``earlier`` trained the prior model, and so this one too."""
        earlier = earlier or cls()
        digests = {_digest(each) for each in ids if isinstance(each, str)} | set(earlier.id_digests)
        prints = [run.fingerprint for run in runs if run.fingerprint is not None] + earlier.fingerprints
        return cls(
            sorted(digests), sorted(prints, key=lambda each: sha256(each.tobytes()).digest()), earlier.signatures
        )

    def matches(self, owners: Sequence[Any], runs: Sequence[Features]) -> np.ndarray:
        """Return for each run ``scan`` if it trained the model, else ``ID`` if its owner's ID did, else nothing."""
        known = set(self.id_digests)
        found = np.array(["ID" if isinstance(each, str) and _digest(each) in known else "" for each in owners], object)
        prints = {index: run.fingerprint for index, run in enumerate(runs) if run.fingerprint is not None}
        for row, _ in same_scans(list(prints.values()), self.fingerprints):
            found[list(prints)[row]] = "scan"
        if self.signatures is not None:
            own = np.array([run.signature for run in runs])
            found[(squared_distances(own, self.signatures) < 1e-6).any(axis=1) & own.any(axis=1)] = "scan"
        return found


def _digest(participant: str) -> str:
    return sha256(participant.removeprefix("sub-").casefold().encode()).hexdigest()[:16]
