import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.signal import find_peaks

from sttk_nipype import select_timepoints, volume_energy
from sttk_nipype.settings import FeatureSettings


def by_scipy(data, **options):
    energy = np.zeros((2, data.shape[-1]), int)
    for series in data.reshape(-1, data.shape[-1]).astype(float):
        for counts, sign in zip(energy, (1, -1), strict=True):
            counts[find_peaks(sign * series, **options)[0]] += 1
    return energy


@given(arrays(np.uint8, array_shapes(max_dims=4, max_side=9), elements=st.integers(0, 3)), st.sampled_from("CF"))
def test_extrema_equal_scipy_with_plateaus(data, order):
    np.testing.assert_array_equal(volume_energy(np.array(data, order=order)), by_scipy(data))


def test_extrema_equal_scipy_on_long_plateaus_and_nan():
    data = np.random.default_rng(0).standard_normal((40, 600)).round(1)
    data[0, 5:400], data[1, 100], data[2], data[3] = 9, np.nan, np.nan, 4
    np.testing.assert_array_equal(volume_energy(data), by_scipy(data))


def test_prominence_equals_scipy():
    data = np.random.default_rng(1).standard_normal((4, 5, 3, 50)).round(1)
    np.testing.assert_array_equal(volume_energy(data, prominence=1.5), by_scipy(data, prominence=1.5))


def test_selection_takes_the_rankings_in_turn_and_ties_early():
    e_max, e_min = [0, 9, 5, 5, 0, 0], [0, 9, 0, 0, 7, 1]
    assert [select_timepoints(e_max, e_min, n).tolist() for n in (1, 2, 3, 4)] == [[1], [1, 4], [1, 2, 4], [1, 2, 4, 5]]


@given(arrays(int, (2, 12), elements=st.integers(0, 4)), st.integers(1, 12))
def test_selection_is_distinct_and_in_time_order(energy, n):
    chosen = select_timepoints(*energy, n)
    assert len(chosen) == n and (np.diff(chosen) > 0).all()


def test_selection_refuses_more_than_there_are():
    with pytest.raises(ValueError, match="cannot select 4 of 3"):
        select_timepoints([1, 2, 3], [1, 2, 3], 4)


@pytest.mark.parametrize(
    ("rate", "lengths", "n"), [(0.2, [255], 51), (0.2, [74, 250, 257], 37), (0.5, [74, 250, 257], 74)]
)
def test_number_of_timepoints(rate, lengths, n):
    assert FeatureSettings(extraction_rate=rate).for_lengths(lengths).timepoints == n
