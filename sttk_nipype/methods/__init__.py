"""The table of methods. A new method is a subclass of ``KernelMethod`` and a line here."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    from .base import Method
    from .kernel_method import KernelMethod

METHODS = {
    "sttk": ".sttk:STTK",
    "sttk-nonte": ".variants:STTKOnAllVolumes",
    "sttk-permt": ".variants:STTKPermuted",
    "s-dusk": ".variants:SpatialDuSK",
    "st-dusk": ".variants:SpatioTemporalDuSK",
    "fk": ".factor_kernel:FactorKernel",
    "skl": ".skl:SymmetricKL",
    "sttk-net": ".network:NetworkKernel",
    "connectome": ".connectome:Connectome",
    "confounds": ".covariates:Covariates",
}
DEFAULT_METHODS = ("sttk", "sttk-net", "connectome", "confounds")
CONNECTOME = "connectome"
CONFOUNDS = "confounds"
SELECTED = "selected"
PRIOR = "prior"
COHORT_ALONE = "cohort alone"


@cache
def get_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}; the methods are {', '.join(METHODS)}")
    module, _, class_name = METHODS[name].partition(":")
    return getattr(import_module(module, __name__), class_name)(name)


def get_kernel_method(name: str) -> KernelMethod:
    from .kernel_method import KernelMethod

    method = get_method(name)
    if not isinstance(method, KernelMethod):
        raise InputError(f"the method {name} sees no image")
    return method
