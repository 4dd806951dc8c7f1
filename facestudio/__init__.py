"""Face Studio's public Python API. Each name is imported on first use; see docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.datasets.dataset import Dataset as Dataset
    from core.errors import BadFileError as BadFileError
    from core.errors import NoFaceError as NoFaceError
    from core.errors import StudioError as StudioError
    from core.inference.reconstruction import Reconstruction as Reconstruction
    from core.io.landmarks import read_landmarks as read_landmarks
    from core.io.landmarks import write_landmarks as write_landmarks
    from core.mesh.mesh import Mesh as Mesh
    from core.morphometrics.anthropometry.exports import MeasuredScan as MeasuredScan
    from core.morphometrics.anthropometry.result import FaceMeasurements as FaceMeasurements
    from core.morphometrics.difference.comparison import Comparison as Comparison
    from core.morphometrics.difference.result import SurfaceDifference as SurfaceDifference
    from core.morphometrics.statistics.analysis import GroupAnalysis as GroupAnalysis
    from core.registration.result import Registration as Registration
    from facestudio.anthropometry import measure as measure
    from facestudio.anthropometry import measure_face as measure_face
    from facestudio.commands import compare as compare
    from facestudio.commands import cross_validate as cross_validate
    from facestudio.commands import evaluate as evaluate
    from facestudio.commands import generate as generate
    from facestudio.commands import interpolate as interpolate
    from facestudio.commands import prepare as prepare
    from facestudio.commands import synth as synth
    from facestudio.commands import tables as tables
    from facestudio.commands import train as train
    from facestudio.faces import Translation as Translation
    from facestudio.faces import difference as difference
    from facestudio.faces import enhance as enhance
    from facestudio.faces import reconstruct as reconstruct
    from facestudio.faces import register as register
    from facestudio.faces import save_mesh as save_mesh
    from facestudio.faces import to_mesh as to_mesh
    from facestudio.faces import translate as translate
    from facestudio.groups import analyze as analyze
    from facestudio.meshes import convert as convert
    from facestudio.meshes import info as info
    from facestudio.meshes import load_mesh as load_mesh
    from facestudio.meshes import to_pyvista as to_pyvista
    from facestudio.meshes import to_trimesh as to_trimesh
    from facestudio.visits import compare_visits as compare_visits
    from facestudio.visits import save_comparison as save_comparison

_NAMES_BY_MODULE = {
    "core.datasets.dataset": ["Dataset"],
    "core.morphometrics.anthropometry.exports": ["MeasuredScan"],
    "core.morphometrics.anthropometry.result": ["FaceMeasurements"],
    "core.morphometrics.difference.comparison": ["Comparison"],
    "core.morphometrics.difference.result": ["SurfaceDifference"],
    "core.morphometrics.statistics.analysis": ["GroupAnalysis"],
    "core.errors": ["BadFileError", "NoFaceError", "StudioError"],
    "core.inference.reconstruction": ["Reconstruction"],
    "core.io.landmarks": ["read_landmarks", "write_landmarks"],
    "core.mesh.mesh": ["Mesh"],
    "core.registration.result": ["Registration"],
    "facestudio.anthropometry": ["measure", "measure_face"],
    "facestudio.commands": [
        "compare",
        "cross_validate",
        "evaluate",
        "generate",
        "interpolate",
        "prepare",
        "synth",
        "tables",
        "train",
    ],
    "facestudio.faces": [
        "Translation",
        "difference",
        "enhance",
        "reconstruct",
        "register",
        "save_mesh",
        "to_mesh",
        "translate",
    ],
    "facestudio.groups": ["analyze"],
    "facestudio.meshes": ["convert", "info", "load_mesh", "to_pyvista", "to_trimesh"],
    "facestudio.visits": ["compare_visits", "save_comparison"],
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if not TYPE_CHECKING:  # a type checker would accept any name from a visible __getattr__
    __all__ = sorted(_MODULE_BY_NAME)

    def __getattr__(name):
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)

    def __dir__():
        return __all__
