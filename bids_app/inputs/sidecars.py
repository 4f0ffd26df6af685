"""JSON sidecars, read with the app's JSON reader."""

from sttk_nipype.scans import sidecars

from .text import read_json


class SidecarReader(sidecars.SidecarReader):
    read_json = staticmethod(read_json)
