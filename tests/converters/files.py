"""Small annotation files, written without the code under test."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from nodule_data import NoduleError, ReadOptions, read_dataset

BOX = (10, 20, 30, 40)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def picture(size=(100, 80), codec="JPEG", mode="RGB", seed=0, **options):
    noise = np.random.default_rng(seed).integers(0, 255, (size[1], size[0], 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(noise).convert(mode).save(buffer, codec, **options)
    return buffer.getvalue()


def image(path, **options):
    return put(path, picture(**options))


def encoded(**options):
    return base64.b64encode(picture(**options)).decode()


def shape(kind="rectangle", points=((10, 20), (30, 40)), label="a", **keys):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}} | keys


def labelme(shapes=None, **keys):
    head = {"version": "5.5.0", "flags": {}, "shapes": [shape()] if shapes is None else shapes}
    tail = {"imagePath": "p.jpg", "imageData": None, "imageHeight": 80, "imageWidth": 100}
    return json.dumps({k: v for k, v in (head | tail | keys).items() if v is not ...}, ensure_ascii=False, indent=1)


def voc_object(label="a", box=BOX, more=""):
    corners = "".join(f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object>{more}<name>{label}</name><bndbox>{corners}</bndbox></object>"


def voc(objects=None, filename="p.jpg", size=(100, 80)):
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return (
        f"<annotation><filename>{filename}</filename>{size}{voc_object() if objects is None else objects}</annotation>"
    )


def coco(annotations=({},), images=({},), categories=((1, "a"),)):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 20, 20, 20]}
    document = {
        "images": [{"id": 1, "file_name": "p.jpg", "width": 100, "height": 80} | keys for keys in images],
        "annotations": [box | keys for keys in annotations],
        "categories": [{"id": id, "name": name} for id, name in categories],
    }
    return json.dumps(document, ensure_ascii=False)


def read(folder, **options):
    return read_dataset(folder, ReadOptions(**options))


def boxes(dataset):
    return [(box.label, box.xyxy) for sample in dataset.samples for box in sample.boxes]


def codes(dataset):
    return sorted(finding.code for finding in dataset.findings)


def splits(dataset):
    return {sample.name: sample.split for sample in dataset.samples}


def stops(folder, **options):
    """Everything that the user is told when reading stops."""
    with pytest.raises(NoduleError) as caught:
        read(folder, **options)
    return "\n".join([str(caught.value), *(f"[{f.code}] {f.file}: {f.message}" for f in caught.value.findings)])
