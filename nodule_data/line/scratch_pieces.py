"""A scratch that is longer than any that the model has learned is found in pieces. Size rules take them as one."""

import numpy as np
import shapely

from nodule_data.dataset.outlines import outline_length
from nodule_data.line.view import Measured

_THIN = 5  # a piece is at least this many times as long as it is wide. So nodules that touch stay apart
_IN_LINE = np.cos(np.radians(30))  # so do scratches that cross


def with_pieces_joined(face: Measured) -> Measured:
    """Thin outlines of one class that touch and run the same way become one defect, in the row of the first."""
    if face.outlines is None or not face.found.outlines:
        return face
    outlined = np.array([bool(outline) for outline in face.found.outlines])
    thin = np.flatnonzero(outlined & (face.lengths**2 >= _THIN * face.areas))
    if len(thin) < 2:
        return face
    shapes, lengths = face.outlines.copy(), face.lengths.copy()
    shapes[thin] = shapely.make_valid(shapes[thin])
    first_of = np.arange(len(lengths))
    for a, b in thin[shapely.STRtree(shapes[thin]).query(shapes[thin], "intersects")].T:
        alike = first_of[a] != first_of[b] and face.found.labels[a] == face.found.labels[b]
        if alike and abs(_direction(shapes[a]) @ _direction(shapes[b])) >= _IN_LINE:
            first, other = sorted(first_of[[a, b]])
            first_of[first_of == other] = first
    for first in np.flatnonzero(np.bincount(first_of) > 1):
        shapes[first] = shapely.union_all(shapes[first_of == first])
        lengths[first] = outline_length((shapely.get_coordinates(shapes[first]).astype(np.float32),))
    return face._replace(lengths=lengths, outlines=shapes).take(np.unique(first_of))


def _direction(shape: shapely.Geometry) -> np.ndarray:
    """The unit vector along which its points spread most."""
    return np.linalg.eigh(np.cov(shapely.get_coordinates(shape).T)).eigenvectors[:, -1]
