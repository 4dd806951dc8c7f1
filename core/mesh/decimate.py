"""Quadric decimation. `simplify` is faster, but does not simplify boundaries."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

from core.mesh.mesh import Points, Triangles


def decimate_quadric(
    vertices: Points, triangles: Triangles, fraction: float
) -> tuple[Points, Triangles]:
    """Keep about `fraction` of the triangles, by quadric error (Garland and Heckbert 1997)."""
    points = vtkPoints()
    cells = vtkCellArray()
    data = vtkPolyData()
    points.SetData(numpy_to_vtk(vertices.astype(float), deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(triangles.astype(np.int64).ravel(), deep=True))
    data.SetPoints(points)
    data.SetPolys(cells)
    decimation = vtkQuadricDecimation()
    decimation.SetInputData(data)
    decimation.SetTargetReduction(1 - fraction)
    decimation.Update()
    result = decimation.GetOutput()
    corners = vtk_to_numpy(result.GetPolys().GetConnectivityArray()).astype(np.int64)
    return vtk_to_numpy(result.GetPoints().GetData()).astype(float), corners.reshape(-1, 3)
