"""An exported model: one file that holds a graph, its weights and its card. None of the three is code."""

import io
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from nodule_data.inference.card import ModelCard
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

CARD_KEY = "nodule_data_card"  # in an ONNX file's metadata
MAX_BYTES = 2**30  # the largest model here is a quarter of this

_MEMBERS = ("card.json", "model.xml", "model.bin")  # of an OpenVINO export, which is a zip file
_REMEDY = "Give a file that `nodule-data export` made."


class Artefact(NamedTuple):
    card: ModelCard
    graph: Any  # an openvino.Model, whichever the format
    onnx: bytes | None


def pack_openvino(card: bytes, xml: bytes, weights: bytes) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in zip(_MEMBERS, (card, xml, weights), strict=True):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()


def read_artefact(path: StrPath) -> Artefact:
    file = Path(path)
    if not file.is_file():
        raise NoduleError(f"{path}: {'is a folder' if file.is_dir() else 'no such file'}. {_REMEDY}")
    _check_size(file.stat().st_size, path)
    return parse_artefact(file.read_bytes(), path)


def parse_artefact(data: bytes, name: StrPath) -> Artefact:
    """The format is told by content."""
    import openvino

    zipped = data.startswith(b"PK")
    try:
        if zipped:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _check_size(sum(archive.getinfo(member).file_size for member in _MEMBERS), name)
                text, xml, weights = (_unzip(archive, member) for member in _MEMBERS)
            card = records.decode(text, ModelCard, name)
            graph = openvino.Core().read_model(xml, weights)
        else:
            # An ONNX file can name other files to be read as weights. Alone in a folder, it finds none.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                (alone := Path(folder, "model.onnx")).write_bytes(data)
                graph = openvino.Core().read_model(alone)
            if not graph.has_rt_info(["framework", CARD_KEY]):
                raise NoduleError(f"{name}: does not list its classes and thresholds. {_REMEDY}")
            card = records.decode(graph.get_rt_info(["framework", CARD_KEY]).astype(str), ModelCard, name)
    except (KeyError, RuntimeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise NoduleError(f"{name}: is not an exported model, or is damaged or cut off. {_REMEDY}") from error
    if len(graph.inputs) != 1 or graph.input().get_element_type() != openvino.Type.u8:
        raise NoduleError(f"{name}: its network does not take one image of bytes. {_REMEDY}")
    if len(graph.outputs) != 1 + card.outlines:
        raise NoduleError(f"{name}: its network does not give the outputs that its card lists. {_REMEDY}")
    return Artefact(card, graph, None if zipped else data)


def _unzip(archive: zipfile.ZipFile, member: str) -> bytes:
    with archive.open(member) as file:
        return file.read(archive.getinfo(member).file_size + 1)  # no more than it declares; the extra checks the CRC


def _check_size(size: int, name: StrPath) -> None:
    if size > MAX_BYTES:
        raise NoduleError(f"{name}: {size:,} bytes is past the limit of {MAX_BYTES:,} for a model. {_REMEDY}")
