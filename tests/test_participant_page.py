"""What a participant's page measures and shows."""

import re

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from helpers import bold_of, succeeds
from scipy.signal import detrend

from sttk_nipype.scans.cleaning import clean_scan
from sttk_nipype.scans.images import Image
from sttk_nipype.settings import NO_CLEANING, CleaningSettings


def noisy_run():
    """Return a run with a tSNR of 50 on the left and 100 on the right, and a drift."""
    noise = np.random.default_rng(0).standard_normal((12, 12, 12, 200))
    noise[:6] *= 2
    return 1000 + 10 * noise + np.linspace(-40, 40, 200)


def test_tsnr_and_dvars_are_those_of_the_unsmoothed_voxels_without_the_unusable_volumes():
    data = noisy_run()
    data[..., :2] *= 1.3
    data[..., -3:] = 5
    signal = clean_scan(Image(nb.Nifti1Image(data, np.diag([3, 3, 3, 1]))), CleaningSettings(), t_r=2).signal
    assert np.median(signal.tsnr[:6]) == pytest.approx(50, rel=0.03)
    assert np.median(signal.tsnr[6:]) == pytest.approx(100, rel=0.03)
    usable = data[:, :, 2, 2:-3]
    np.testing.assert_allclose(signal.tsnr[..., 0], usable.mean(-1) / detrend(usable).std(-1, ddof=2), rtol=1e-3)
    assert signal.summary()["MedianDVARS"] == pytest.approx(100 * np.sqrt(10**2 + 20**2) / 1000, rel=0.03)


def test_a_demeaned_run_has_no_tsnr():
    signal = clean_scan(Image(nb.Nifti1Image(noisy_run() - 1000, np.diag([3, 3, 3, 1]))), NO_CLEANING).signal
    assert signal.summary().items() >= {"TemporalSNR": None, "MedianDVARS": None}.items()


def test_quality_comes_before_the_factors_and_no_path_is_shown(template_dataset, tmp_path):
    succeeds(template_dataset, tmp_path, "participant", "--participant-label", "01", reports=True)
    page = (tmp_path / "sub-01.html").read_text()
    headings = re.findall("<h3>(.*?)</h3>", page)
    assert headings[:2] == ["Quality", "Steps"] and headings.index("Motion and signal") < headings.index("Extraction")
    assert "The run before cleaning" in page and "The run after cleaning" in page and "DVARS in per cent" in page
    assert str(tmp_path.parent) not in page
    assert (tmp_path / re.search('id="analyses" href="(.*?)"', page)[1]).exists()


def test_a_run_that_moved_too_much_shows_its_displacement(dataset, tmp_path):
    bold = bold_of(dataset, "01")
    moves = np.where(np.arange(nb.load(bold).shape[3]) % 3, 1.7, 0.1)
    table = bold.with_name("sub-01_task-rest_desc-confounds_timeseries.tsv")
    pd.DataFrame({"framewise_displacement": moves}).to_csv(table, sep="\t", index=False)
    for other in dataset.glob("sub-*/"):
        if other.name != "sub-01":
            other.rename(tmp_path / other.name)
    succeeds(dataset, tmp_path / "out", "participant", "--denoise-strategy", "none", reports=True)
    page = (tmp_path / "out/sub-01.html").read_text()
    assert "This run is excluded" in page and "The run before cleaning" in page
    assert "The grey line is the threshold, 0.5 mm" in page and "<span>1.7</span>" in page
    assert re.findall('class="dots second" d="(.*?)"', page)[-1].count("M") == (moves > 0.5).sum()
