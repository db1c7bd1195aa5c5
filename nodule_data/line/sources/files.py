"""Frames from image files: listed once, or as they arrive in a watched folder."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from nodule_data.converters.tree import Tree
from nodule_data.dataset.headers import read_header
from nodule_data.dataset.pixels import load_file
from nodule_data.inference.card import ModelCard
from nodule_data.inference.detector import Size
from nodule_data.system.ahead import ahead
from nodule_data.system.findings import NoduleError

POLL_S = 0.1
SETTLE_S = 0.5  # a file is read once it has not changed for this long
PATIENCE_S = 10.0  # and is an error if it still cannot be read after this long


class Frame(NamedTuple):
    """A decoded picture, or the reason why there is none."""

    name: str
    pixels: np.ndarray | None = None  # RGB bytes
    size: Size | None = None  # of the original, which may be larger than `pixels`
    error: str | None = None
    path: str | None = None  # the image file, if it came from one
    stamp: str | None = None  # tells that version of that file from any other
    skipped: int = 0  # live frames passed over since the last one


Frames = Generator[Frame, None, None]  # close it to release the source


def list_folder(folder: str) -> tuple[list[str], list[Frame]]:
    """The images in and below a folder, by name, and an error for each place where more may lie unseen."""
    tree = Tree(os.path.normpath(folder))
    return tree.images, [Frame(os.path.join(folder, found.file), error=found.message) for found in tree.findings]


def stamp_of(path: str) -> str | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {os.path.abspath(path)!a}"


def read_frame(card: ModelCard, path: str) -> Frame:
    """A JPEG is decoded no larger than the model needs."""
    stamp = stamp_of(path)
    try:
        long_side = max(card.scaled_size(*read_header(path)[:2])) if card.scale else card.size
        pixels, size = load_file(path, card.intensity, long_side)
    except NoduleError as error:
        return Frame(path, error=str(error).removeprefix(f"{path}: "), path=path, stamp=stamp)
    except OSError as error:
        return Frame(path, error=f"the image cannot be read ({error.strerror}).", path=path, stamp=stamp)
    return Frame(path, pixels, size, path=path, stamp=stamp)


def file_frames(card: ModelCard, paths: list[str], errors: Iterable[Frame] = ()) -> Frames:
    yield from errors
    yield from ahead(partial(read_frame, card), paths)


def _looks_whole(frame: Frame) -> bool:
    """Windows copies into a file of zeros at full size. A BMP, stored bottom row first, decodes even then."""
    return frame.pixels is not None and (not frame.name.lower().endswith(".bmp") or bool(frame.pixels[0].any()))


def watched_frames(
    card: ModelCard, folder: str, stop: threading.Event, logged: Callable[[str], bool], patience: float = PATIENCE_S
) -> Frames:
    """Each image once it is whole, and again if it is rewritten. `logged` knows the stamps of earlier runs.

    Polling, unlike change notices, also works on a network share.
    """
    done: dict[str, str] = {}
    waiting: dict[str, tuple[str, float]] = {}  # each file's stamp, and since when it has had it
    reported: list[Frame] = []
    while not stop.is_set():
        began = time.monotonic()
        paths, errors = list_folder(folder)
        if not os.path.isdir(folder):
            errors = [Frame(folder, error="the watched folder is gone. Waiting for it to come back.")]
        yield from (error for error in errors if error not in reported)
        reported = errors
        stamps = {path: stamp for path in paths if (stamp := stamp_of(path))}
        done = {path: stamp for path, stamp in stamps.items() if done.get(path) == stamp or logged(stamp)}
        now = time.monotonic()
        for path in waiting.keys() - stamps.keys():
            # A file that was renamed, as writers do when they finish, keeps its size and time.
            if not any(stamp.split()[:2] == waiting[path][0].split()[:2] for stamp in stamps.values()):
                yield Frame(path, error="the file was removed before it could be read.")
        waiting = {
            path: waiting[path] if path in waiting and waiting[path][0] == stamp else (stamp, now)
            for path, stamp in stamps.items()
            if path not in done
        }
        settled = sorted((int(s.split()[1]), path) for path, (s, since) in waiting.items() if now - since >= SETTLE_S)
        for frame in file_frames(card, [path for _, path in settled]):
            stamp, since = waiting[frame.name]
            if stamp == stamp_of(frame.name) and (_looks_whole(frame) or now - since >= patience):
                done[frame.name] = waiting.pop(frame.name)[0]
                yield frame
        stop.wait(max(POLL_S, 4 * (now - began)))  # listing a large folder must leave time for inference
