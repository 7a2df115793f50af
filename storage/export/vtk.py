"""A beating mesh as VTK XML files and the .pvd that lets ParaView play them."""

import base64
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from cohort.kernels.values import Array
from cohort.storage.files import replacing

TYPES = {"f": ("Float32", "<f4"), "i": ("Int32", "<i4")}


def add_array(parent: Element, name: str, values: Array) -> None:
    """Inline binary is base64 of a 32-bit byte count and the values."""
    kind, dtype = TYPES[values.dtype.kind]
    data, width = values.astype(dtype).tobytes(), str(values[0].size)
    element = SubElement(parent, "DataArray", type=kind, Name=name, NumberOfComponents=width, format="binary")
    element.text = base64.b64encode(len(data).to_bytes(4, "little") + data).decode()


def write_xml(path: Path, root: Element) -> None:
    with replacing(path) as draft:
        ElementTree(root).write(draft, xml_declaration=True)


def write_series(
    folder: Path, points: Array, triangles: Array, labels: Mapping[str, Array], times: Array
) -> None:
    """Write (frame, point, 3) as `heart.pvd` and a .vtp for each frame, in place of any earlier series."""
    for earlier in folder.glob("heart_[0-9][0-9][0-9].vtp"):
        earlier.unlink()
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
        write_xml(folder / (name := f"heart_{frame:03}.vtp"), root)
        SubElement(collection, "DataSet", timestep=f"{time:g}", file=name)
    write_xml(folder / "heart.pvd", series)
