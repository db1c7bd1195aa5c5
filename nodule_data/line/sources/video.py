"""Frames from a video file. Their own time stamps are used, since a video's frame count and rate are only estimates."""

import math
import os
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from nodule_data.line.frame import Frame, Frames
from nodule_data.line.sources.source import Context, Pace, Source
from nodule_data.system import extras
from nodule_data.system.ahead import ahead
from nodule_data.system.findings import NoduleError

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

_SLACK_S = 0.5  # a sound file may declare this much more than its streams hold
_ROUNDING_S = 0.001  # Matroska stores times in milliseconds


class Video(Source):
    triggers = ("passage", "frame")

    def __init__(self, path: str, every: float = 0) -> None:
        self._path, self._every = path, every

    def frames(self, context: Context) -> Frames:
        """Each frame, or one for `every` seconds of video. With a pace, it plays as a camera would."""
        frames = self._chosen(context.pace, may_skip=context.trigger == "frame")
        for frame in frames if context.pace else ahead(lambda _: next(frames, None), count(), workers=1):
            if frame is None:
                return
            yield frame

    def _chosen(self, pace: Pace | None, may_skip: bool) -> Frames:
        due, skipped = 0.0, 0
        late = None  # the last frame that was skipped: the video must not end on an older one
        for number, (seconds, picture) in enumerate(_pictures(self._path), 1):
            name = f"{self._path}#{number}"
            if isinstance(picture, str):
                yield Frame(name, error=picture)
            elif not self._every or seconds + _ROUNDING_S >= due:
                if self._every:
                    due = (math.floor((seconds + _ROUNDING_S) / self._every) + 1) * self._every
                if pace and not pace(seconds) and may_skip:
                    late, skipped = (name, picture, seconds), skipped + 1
                else:
                    yield _frame(name, picture, seconds, skipped)
                    late, skipped = None, 0
        if late:
            yield _frame(*late, skipped - 1)


def _frame(name: str, picture: "VideoFrame", seconds: float, skipped: int) -> Frame:
    upright = np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90)))
    return Frame(name, upright, (upright.shape[1], upright.shape[0]), seconds=seconds, skipped=skipped)


def _pictures(path: str) -> Iterator[tuple[float, "VideoFrame | str"]]:
    """Each frame's time from the first, and its picture or why there is none."""
    import av

    corrupt = "the frame is corrupt."
    with _open(path) as container:
        video = container.streams.video[0]
        period = 1 / float(video.guessed_rate or 25)
        first, seconds = None, -period
        reached, whole = 0.0, False  # how far any stream goes, and whether the last of the video's packets was whole
        try:
            for packet in container.demux():
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, float((start + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not video:
                    continue
                if packet.size:
                    whole = not packet.is_corrupt
                try:
                    pictures = video.decode(packet)
                except av.FFmpegError:
                    yield seconds, corrupt
                    continue
                for picture in pictures:
                    if picture.time is None:  # a bare H.264 stream has no time stamps
                        seconds += period
                    else:
                        first = picture.time if first is None else first
                        seconds = picture.time - first
                    yield seconds, corrupt if picture.is_corrupt or packet.is_corrupt else picture
        except av.FFmpegError:
            whole = False
        if not whole or reached + period + _SLACK_S < _declared_length(container):
            yield seconds, f"the video is cut off or corrupt: it could be read up to {seconds + period:.1f} s."


def _open(path: str) -> "InputContainer":
    extras.require("inspect")
    import av

    problem = f"{path}: is not an image or a video that can be read. Was it cut off while being recorded?"
    try:
        container = av.open(os.path.abspath(path))  # absolute, so never taken for an address
    except av.FFmpegError as error:
        raise NoduleError(problem) from error
    if not container.streams.video:
        container.close()
        raise NoduleError(problem)
    return container


def _declared_length(container: "InputContainer") -> float:
    video = container.streams.video[0]
    if container.format.name == "avi":  # FFmpeg shortens the duration of an AVI to fit the size of the file
        return float(video.frames * (video.time_base or 0))
    return (container.duration or 0) / 1e6
