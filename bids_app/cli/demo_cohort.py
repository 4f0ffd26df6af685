"""The demo's cohort: a real but moderate difference, and head motion that makes it look larger."""

from pathlib import Path

import numpy as np
import pandas as pd

from sttk_nipype.formats.tables import write_table
from sttk_nipype.simulation import Network, simulate_networks

from .simulation import describe_dataset, write_run

PARTICIPANTS = 64
VOLUMES = 140
# Centres in mm. The midline network is weaker in patients.
MIDLINE = [(0, 45, 10), (0, -55, 30)]
_OTHERS = ([(-25, -85, 5), (25, -85, 5)], [(-40, -20, 50), (40, -20, 50)])
_RIM = [(-55, 0, -5), (55, 0, -5)]
_SITES = {"North": [(-30, -55, -30)], "South": [(30, -55, -30)]}
_SEED = 0


def simulate_demo(root: Path) -> None:
    """Write a preprocessed dataset. The last participant moves so much that their run cannot be used."""
    rows = []
    for number in range(PARTICIPANTS + 1):
        rng = np.random.default_rng([_SEED, number])
        person = f"sub-{number + 1:02}"
        patient = number % 2 == 1
        site = list(_SITES)[number // 2 % 2]
        motion = 1.5 if number == PARTICIPANTS else rng.normal(0.152 if patient else 0.12, 0.035)
        motion = max(motion, 0.03)
        networks = [
            Network(MIDLINE, max(0, rng.normal(0.48 if patient else 0.86, 0.17))),
            *(Network(centres, rng.normal(0.7, 0.1)) for centres in _OTHERS),
            Network(_SITES[site], 0.5),
            # Regressing out the motion parameters leaves a part of what motion does to a scan.
            Network(_RIM, 5 * motion, 16),
        ]
        stem = root / person / "func" / f"{person}_task-rest"
        write_run(stem, *simulate_networks(rng, VOLUMES, networks))
        write_table(f"{stem}_desc-confounds_timeseries.tsv", _confounds(rng, motion))
        group = "patient" if patient else "control"
        rows.append([person, group, rng.integers(20, 60), "FM"[number // 4 % 2], site])
    write_table(
        root / "participants.tsv", pd.DataFrame(rows, columns=["participant_id", "group", "age", "sex", "site"])
    )
    describe_dataset(root)


def _confounds(rng: np.random.Generator, mean_displacement: float) -> pd.DataFrame:
    """Return the columns of fMRIPrep's table that the default cleaning reads."""
    steps = rng.laplace(size=(VOLUMES, 6))
    steps *= mean_displacement / np.abs(steps).sum(axis=1).mean()
    names = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    # A rotation counts as the distance that it moves a point 50 mm from the centre.
    table = pd.DataFrame(steps.cumsum(axis=0) / [1, 1, 1, 50, 50, 50], columns=names)
    table["framewise_displacement"] = np.r_[np.nan, np.abs(steps[1:]).sum(axis=1)]
    table["white_matter"] = rng.normal(800, 2, VOLUMES)
    table["csf"] = rng.normal(1200, 4, VOLUMES)
    return table.round(6)
