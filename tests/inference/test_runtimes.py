import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from nodule_data.inference import exported_file
from nodule_data.inference.exported_file import parse_artefact, read_artefact
from nodule_data.inference.predictor import Predictor
from nodule_data.inference.runtimes import COMPILED_SHAPES, OnnxForward, load_exported, start
from nodule_data.system.findings import NoduleError
from nodule_data.train.export.graphs import convert, trace
from tests.inference.spots import CARD, Spots, plate


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_a_file_describes_itself_whatever_its_name_and_takes_any_shape(spot_files, format, tmp_path):
    (tmp_path / "模型").write_bytes(spot_files[format].read_bytes())
    predictor = load_exported(tmp_path / "模型")
    assert predictor.card == CARD
    for rows in range(1, COMPILED_SHAPES + 3):
        pixels = plate(0)[: 32 * rows, :, ::-1].copy()
        pixels[-24:-16, 368:376, 0] = 255
        assert predictor.detect(pixels).xyxy.tolist() == [[360, 32 * rows - 32, 384, 32 * rows - 8]]


def test_onnx_runtime_finds_the_same_boxes(spot_files, spot_model):
    pixels = plate(20, 5)[..., ::-1]
    other = Predictor(CARD, OnnxForward(spot_files["onnx"].read_bytes(), "CPUExecutionProvider")).detect(pixels)
    assert sorted(other.xyxy.tolist()) == sorted(spot_model.detect(pixels).xyxy.tolist())
    assert len(other.scores) == 25


def test_a_network_that_freezes_its_size_is_exported_square_and_still_right():
    class Frozen(Spots):
        def forward(self, images):
            return super().forward(images).reshape(1, int(images.shape[2] * images.shape[3]) // 64, 6)

    loaded = parse_artefact(convert(trace(Frozen().eval(), CARD), "onnx")(CARD), "frozen")
    assert list(loaded.graph.input().shape) == [1, 384, 384, 3]
    assert len(start(loaded, "frozen").detect(plate(7)[..., ::-1]).scores) == 7


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_a_cut_off_file_is_named(spot_files, format, tmp_path):
    data = spot_files[format].read_bytes()
    for length in (0, 10, len(data) // 2, len(data) - 30):
        (tmp_path / "cut").write_bytes(data[:length])
        with pytest.raises(NoduleError, match=r"cut: .*nodule-data export"):
            load_exported(tmp_path / "cut")


def test_a_flipped_bit_in_the_weights_is_noticed(spot_files):
    data = bytearray(spot_files["openvino"].read_bytes())
    data[data.index(b"model.bin") + 20] ^= 1
    with pytest.raises(NoduleError, match="damaged"):
        parse_artefact(bytes(data), "model.zip")


def test_a_pickle_is_refused_and_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Touch()))
    for data in (pickle.dumps(Touch()), zipped.getvalue()):
        with pytest.raises(NoduleError, match="not an exported model"):
            parse_artefact(data, "model.pt")
    assert not (tmp_path / "ran").exists()


def test_weights_outside_the_file_are_not_read(spot_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(spot_files["onnx"]), "split.onnx", save_as_external_data=True, location="w", size_threshold=0)
    assert (tmp_path / "w").exists()
    with pytest.raises(NoduleError, match=r"split\.onnx"):
        load_exported("split.onnx")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(exported_file, "MAX_BYTES", 100_000)
    (tmp_path / "bomb").write_bytes(exported_file.pack_openvino(b"{}", b"", bytes(200_000)))
    with pytest.raises(NoduleError, match="past the limit"):
        read_artefact(tmp_path / "bomb")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "newer nodule-data"), ({"size": 10**6}, "damaged"), ({"classes": ("a",)}, "classes")],
)
def test_a_card_that_does_not_fit_is_refused(spot_files, change, message):
    data = convert(spot_files["onnx"].read_bytes(), "onnx")(replace(CARD, **change))
    with pytest.raises(NoduleError, match=message):
        start(parse_artefact(data, "model"), "model", "cpu").detect(np.zeros((64, 64, 3), np.uint8))


def test_another_tools_onnx_file_is_refused(spot_files):
    model = onnx.load(spot_files["onnx"])
    del model.metadata_props[:]
    with pytest.raises(NoduleError, match="does not list its classes"):
        parse_artefact(model.SerializeToString(), "other.onnx")
