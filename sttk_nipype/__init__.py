"""Spatio-temporal tensor kernels for whole-brain fMRI classification.

Names are imported on first use, so that the command line starts at once.
"""

from typing import TYPE_CHECKING

from .lazy import lazy_names

if TYPE_CHECKING:
    from .errors import InputError as InputError
    from .estimators import STTKClassifier as STTKClassifier
    from .estimators import STTKRegressor as STTKRegressor
    from .estimators import TensorKernel as TensorKernel
    from .formats.features import load_factors as load_factors
    from .formats.models import load_model as load_model
    from .numerics.cp import ShiftedCP as ShiftedCP
    from .numerics.cp import shifted_cp as shifted_cp
    from .numerics.extraction import select_timepoints as select_timepoints
    from .numerics.extraction import volume_energy as volume_energy
    from .numerics.kernels import sttk_kernel as sttk_kernel
    from .scans.cleaning import clean_bold as clean_bold

__version__ = "0.3.0.dev0"

_MODULES = {
    "InputError": "errors",
    "STTKClassifier": "estimators",
    "STTKRegressor": "estimators",
    "ShiftedCP": "numerics.cp",
    "TensorKernel": "estimators",
    "clean_bold": "scans.cleaning",
    "load_factors": "formats.features",
    "load_model": "formats.models",
    "select_timepoints": "numerics.extraction",
    "shifted_cp": "numerics.cp",
    "sttk_kernel": "numerics.kernels",
    "volume_energy": "numerics.extraction",
}
__all__ = list(_MODULES)
__getattr__, __dir__ = lazy_names(__name__, _MODULES)
