"""A beating mesh as VTK XML files and the .pvd that lets ParaView play them."""

import base64
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from cohort.kernels.values import Array

TYPES = {"f": ("Float32", "<f4"), "i": ("Int32", "<i4")}


def add_array(parent: Element, name: str, values: Array) -> None:
    """Inline binary is base64 of a 32-bit byte count and the values."""
    kind, dtype = TYPES[values.dtype.kind]
    data, width = values.astype(dtype).tobytes(), str(values[0].size)
    element = SubElement(parent, "DataArray", type=kind, Name=name, NumberOfComponents=width, format="binary")
    element.text = base64.b64encode(len(data).to_bytes(4, "little") + data).decode()


def series_files(
    points: Array, triangles: Array, labels: Mapping[str, Array], times: Array
) -> dict[str, bytes]:
    """(frame, point, 3) as a .vtp for each frame and `heart.pvd`, by name."""
    files = {}
    series = Element("VTKFile", type="Collection", version="0.1")
    collection = SubElement(series, "Collection")
    for frame, (vertices, time) in enumerate(zip(points, times, strict=True)):
        root = Element("VTKFile", type="PolyData", version="0.1", byte_order="LittleEndian")
        counts = {"NumberOfPoints": str(len(vertices)), "NumberOfPolys": str(len(triangles))}
        piece = SubElement(SubElement(root, "PolyData"), "Piece", counts)
        point_data = SubElement(piece, "PointData", Scalars=next(iter(labels)))
        for name, values in labels.items():
            add_array(point_data, name, values)
        add_array(SubElement(piece, "Points"), "points", vertices)
        add_array(polygons := SubElement(piece, "Polys"), "connectivity", triangles.ravel())
        add_array(polygons, "offsets", 3 * np.arange(1, len(triangles) + 1))
        name = f"heart_{frame:03}.vtp"
        files[name] = tostring(root, xml_declaration=True)
        SubElement(collection, "DataSet", timestep=f"{time:g}", file=name)
    return files | {"heart.pvd": tostring(series, xml_declaration=True)}
