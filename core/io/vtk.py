"""Legacy VTK and VTP, through VTK's readers and without its rendering."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import (
    VTK_CHAR,
    vtkLogger,
    vtkOutputWindow,
    vtkPoints,
    vtkStringArray,
    vtkStringOutputWindow,
)
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

from core.io import validation
from core.io.marks import SPACE_TAG, apply_comments
from core.io.materials import average_colors
from core.io.polygons import triangulate_polygons, triangulate_strips
from core.io.textures import build_single_texture, convert_colors_to_uint8, read_image
from core.mesh.mesh import Array, Mesh

DECLARED_COUNT_PATTERN = (
    rb'(?i)(\n(?:POINTS|POLYGONS|CELLS|TRIANGLE_STRIPS)|NumberOf[a-z]+)(?: +|=")(\d+)'
)


def read_vtk(path: Path) -> Mesh:
    """Read a mesh. If it has texture coordinates, the PNG or JPEG of that stem is its texture."""
    data, header = _read_dataset(path)
    if not data.IsA("vtkPolyData"):
        surface_filter = vtkGeometryFilter()
        surface_filter.SetInputData(data)
        surface_filter.MergingOff()
        surface_filter.Update()
        data = surface_filter.GetOutput()
    if not data.GetNumberOfPoints():
        raise validation.ParseError("it has no vertices")
    vertices = vtk_to_numpy(data.GetPoints().GetData()).astype(float)
    indices, polygon_sizes = _convert_cells(data.GetPolys())
    polygon_triangles = triangulate_polygons(vertices, indices, polygon_sizes)(indices)
    strip_indices, strip_sizes = _convert_cells(data.GetStrips())
    triangles = np.concatenate([polygon_triangles, triangulate_strips(strip_indices, strip_sizes)])
    validation.check_vertex_indices(triangles, len(vertices))
    point_data = data.GetPointData()
    vertex_values = {
        name: values.copy()
        for name, values in _get_arrays(point_data).items()
        if values.ndim == 1 and re.fullmatch(r"\w+", name, re.ASCII)
    }
    colors = _find_colors(point_data)
    if colors is None and (cell_colors := _find_colors(data.GetCellData())) is not None:
        # Cells are numbered in the order vertices, lines, polygons, strips.
        cell_colors = cell_colors[data.GetNumberOfVerts() + data.GetNumberOfLines() :]
        corner_colors = cell_colors.repeat(np.append(polygon_sizes, strip_sizes), axis=0)
        samples = (np.append(indices, strip_indices), corner_colors)
        colors = average_colors(len(vertices), [samples]) if len(triangles) else None
    texture = None
    if uv := point_data.GetTCoords():
        images = (read_image(path, path.stem + suffix) for suffix in (".png", ".jpg"))
        image = next((image for image in images if image is not None), None)
        texture = build_single_texture(image, vtk_to_numpy(uv)[triangles, :2])
    return apply_comments(Mesh(vertices, triangles, colors, texture, vertex_values), header)


def _get_arrays(attributes: Any) -> dict[str, Array]:
    arrays = filter(None, map(attributes.GetArray, range(attributes.GetNumberOfArrays())))
    return {array.GetName() or "": vtk_to_numpy(array) for array in arrays}


def _find_colors(attributes: Any) -> Array | None:
    """Return (N, 3) uint8 from an array of RGB bytes or one named as colours, the active first."""
    arrays = _get_arrays(attributes)
    active_name = attributes.GetScalars() and attributes.GetScalars().GetName()
    for name in sorted(arrays, key=lambda name: name != active_name):
        values = arrays[name]
        is_color = values.dtype == np.uint8 or re.fullmatch(r"(?i)rgba?|colou?rs?", name)
        if is_color and values.shape[1:] in ((3,), (4,)):
            return convert_colors_to_uint8(values[:, :3])
    return None


def _read_dataset(path: Path) -> tuple[Any, str]:
    """Return the data set, and the text of its title line and its string fields.

    VTK reports a bad file as a message without raising, so its messages are collected.
    """
    is_xml = path.suffix.lower() == ".vtp"
    reader: Any = vtkXMLPolyDataReader() if is_xml else vtkDataSetReader()
    if not is_xml:  # by default, only the first array of each kind is read
        reader.ReadAllScalarsOn()
        reader.ReadAllColorScalarsOn()
        reader.ReadAllFieldsOn()
    # Without a final newline, VTK accepts a text file that is truncated among its points.
    file_bytes = path.read_bytes() + b"\n"
    # VTK allocates memory for the declared counts before it reads any data.
    for name, declared_count in re.findall(DECLARED_COUNT_PATTERN, file_bytes):
        if b"points" in name.lower():
            validation.check_mesh_size(vertex_count=int(declared_count))
        else:
            validation.check_mesh_size(polygon_count=int(declared_count))
    content = np.frombuffer(file_bytes, np.uint8)
    reader.SetInputArray(numpy_to_vtk(content, deep=True, array_type=VTK_CHAR))
    reader.ReadFromInputStringOn()
    messages = vtkStringOutputWindow()
    previous_window = vtkOutputWindow.GetInstance()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(messages)
    try:
        reader.Update()
    finally:
        vtkOutputWindow.SetInstance(previous_window)
    if messages.GetOutput() or reader.GetOutput() is None:
        raise validation.ParseError("it is an incomplete file, or not a VTK mesh")
    header_lines = [] if is_xml else file_bytes[:1000].decode("latin-1").split("\n")[1:2]
    fields = reader.GetOutput().GetFieldData()
    for name in ("SPACE", "note"):
        if isinstance(array := fields.GetAbstractArray(name), vtkStringArray):
            values = map(array.GetValue, range(array.GetNumberOfValues()))
            header_lines += [f"{name}={value}" for value in values]
    return reader.GetOutput(), "\n".join(header_lines)


def _convert_cells(cells: Any) -> tuple[Array, Array]:
    """Return the flat vertex indices of a vtkCellArray, and the size of each cell."""
    indices = vtk_to_numpy(cells.GetConnectivityArray()).astype(np.int64)
    return indices, np.diff(vtk_to_numpy(cells.GetOffsetsArray()))


def serialize_vtp(mesh: Mesh, comments: list[str]) -> bytes:
    data = vtkPolyData()
    points = vtkPoints()
    cells = vtkCellArray()
    points.SetData(numpy_to_vtk(mesh.vertices, deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(mesh.triangles.astype(np.int64).ravel(), deep=True))
    data.SetPoints(points)
    data.SetPolys(cells)
    point_arrays = dict(mesh.values)
    if mesh.colors is not None:
        point_arrays["RGB"] = mesh.colors
    for name, column in point_arrays.items():
        array = numpy_to_vtk(column.astype(np.uint8) if column.dtype == bool else column, deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
    fields = {"note": "\n".join(comments)}
    if space := SPACE_TAG.search(fields["note"]):
        fields["SPACE"] = space[1]  # Slicer reads this field, and not the note
    for name, text in fields.items():
        field = vtkStringArray()
        field.SetName(name)
        field.InsertNextValue(text)
        data.GetFieldData().AddArray(field)
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(data)
    writer.SetDataModeToBinary()
    writer.WriteToOutputStringOn()
    writer.Write()
    return str(writer.GetOutputString()).encode()
