"""The picture with its defects: the wheel zooms, dragging pans, a double click fits it again."""

from collections.abc import Iterable, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QTransform, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from nodule_data.line.frame import Frame
from nodule_data.line.line_file import CameraSetup, Point
from nodule_data.line.pictures import UNFAMILIAR_COLOUR, class_colour
from nodule_data.line.verdict import Verdict

MAX_ZOOM = 64.0
_DRAG = 5  # a pointer that moves less has clicked
_LABEL_SIDE = 60  # a box this wide on the screen has room for its class and score


def _on_screen(points: Iterable[Sequence[float]], view: QTransform) -> QPolygonF:
    return view.map(QPolygonF([QPointF(x, y) for x, y in points]))


class Viewer(QWidget):
    clicked = Signal(QPointF)  # in the picture's pixels

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(320, 240)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setAccessibleName("Plate")
        self.zoom = 1.0  # 1 fits the whole picture
        self.verdict: Verdict | None = None
        self.camera = CameraSetup()  # its regions are drawn
        self.corners: tuple[Point, ...] = ()  # of a region that is being drawn
        self.message = ""
        self._image: QImage | None = None
        self._pixels: np.ndarray | None = None
        self._size = (1, 1)
        self._centre = QPointF(0.5, 0.5)  # as shares of the picture
        self._grip = self._pressed = QPointF()

    def show_message(self, message: str) -> None:
        self._image, self.verdict, self.message = None, None, message
        self.update()

    def show_frame(self, frame: Frame, verdict: Verdict | None = None) -> None:
        assert frame.pixels is not None and frame.size is not None
        pixels = self._pixels = np.ascontiguousarray(frame.pixels)  # the QImage only borrows them
        height, width = pixels.shape[:2]
        self._image = QImage(pixels.data, width, height, pixels.strides[0], QImage.Format.Format_RGB888)
        self._size, self.verdict, self.message = frame.size, verdict, ""
        self.update()

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        """The point of the picture under `around` stays there."""
        around = QRectF(self.rect()).center() if around is None else around
        held = self._to_screen().inverted()[0].map(around)
        self.zoom = min(max(self.zoom * factor, 1), MAX_ZOOM)
        self._pan(around - self._to_screen().map(held))

    def fit(self) -> None:
        self.zoom_by(0)

    def _scale(self) -> float:
        return self.zoom * min(self.width() / self._size[0], self.height() / self._size[1])

    def _to_screen(self) -> QTransform:
        (width, height), scale = self._size, self._scale()
        x, y = self._centre.x() * width * scale, self._centre.y() * height * scale
        return QTransform(scale, 0, 0, scale, self.width() / 2 - x, self.height() / 2 - y)

    def _pan(self, by: QPointF) -> None:
        centre = []
        for share, step, side, view in zip(
            (self._centre.x(), self._centre.y()),
            (by.x(), by.y()),
            self._size,
            (self.width(), self.height()),
            strict=True,
        ):
            shown = side * self._scale()
            edge = min(view / shown / 2, 0.5)  # the picture never leaves the view
            centre.append(min(max(share - step / shown, edge), 1 - edge))
        self._centre = QPointF(*centre)
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip = self._pressed = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if (event.position() - self._pressed).manhattanLength() < _DRAG:
            self.clicked.emit(self._to_screen().inverted()[0].map(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pan(event.position() - self._grip)
        self._grip = event.position()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()

    def _paint_regions(self, painter: QPainter, view: QTransform) -> None:
        kept = self.camera.region or self.camera.corners
        areas = [(points, QColor(0, 0, 0, 150), "white") for points in self.camera.ignore]
        areas += [(kept or (), QColor(0, 0, 0, 0), "lime"), (self.corners, QColor(255, 255, 0, 60), "yellow")]
        painter.save()
        for points, fill, edge in areas:
            polygon = _on_screen(points, view)
            painter.setBrush(fill)
            painter.setPen(QPen(QColor(edge), 2))
            painter.drawPolygon(polygon)
        painter.setPen(QPen(QColor("yellow"), 8))
        painter.drawPoints(polygon)
        painter.restore()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("#16191d"))
            if self._image is None:
                font = painter.font()
                font.setPointSize(16)
                painter.setFont(font)
                painter.setPen(QColor("white"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self.message)
                return
            view = self._to_screen()
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(view.mapRect(QRectF(0, 0, *self._size)), self._image)
            self._paint_regions(painter, view)
            if self.verdict is None:
                return
            painter.setPen(QPen(QColor(*UNFAMILIAR_COLOUR), 4, Qt.PenStyle.DashLine))
            for x0, y0, x1, y1 in self.verdict.unfamiliar.tolist():
                painter.drawRect(view.mapRect(QRectF(x0, y0, x1 - x0, y1 - y0)))
            defects, classes = self.verdict.defects, list(self.verdict.counts)
            outlines = defects.outlines or [()] * len(defects.scores)
            for (x0, y0, x1, y1), score, label, outline in zip(
                defects.xyxy.tolist(), defects.scores.tolist(), defects.labels.tolist(), outlines, strict=True
            ):
                box = view.mapRect(QRectF(x0, y0, x1 - x0, y1 - y0))
                painter.setPen(QPen(QColor(*class_colour(label)), 2))
                for ring in outline:
                    painter.drawPolygon(_on_screen(ring.tolist(), view))
                if not outline:
                    painter.drawRect(box)
                if box.width() >= _LABEL_SIDE:
                    text = f"{classes[label]} {score:.2f}" if len(classes) > 1 else f"{score:.2f}"
                    tag = QRectF(painter.fontMetrics().boundingRect(text)).adjusted(0, 0, 8, 0)
                    tag.moveTopLeft(box.topLeft())
                    painter.fillRect(tag, QColor(0, 0, 0, 170))
                    painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, text)
