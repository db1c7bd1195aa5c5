"""Starts the station, and ends it cleanly."""

import os
import signal
from collections.abc import Callable

from nodule_data.line.line_file import read_line_file
from nodule_data.line.log import LineLog, default_log
from nodule_data.line.options import LineOptions
from nodule_data.line.station.words import Language, speak
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.screen import has_screen, opencv_qt_variables

_SIGNAL_CHECK_MS = 200


def run_station(
    model: StrPath | None,
    source: str | None,
    options: LineOptions,
    lock_thresholds: bool = False,
    language: Language = "en",
    footer: Callable[[], str] | None = None,
) -> dict[str, int]:
    """Show the window until it is closed, and give the shift's totals. `footer` gives a line for its foot."""
    if not has_screen():
        raise NoduleError("There is no screen to show the station on. Use `nodule-data inspect`, which needs none.")
    for name in opencv_qt_variables():
        del os.environ[name]
    try:
        from PySide6.QtCore import QTimer
        from PySide6.QtGui import QFontDatabase
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise NoduleError(f"Qt cannot start ({error}). On Debian: apt install libegl1 libxcb-cursor0") from error
    from nodule_data.line.station.window import Window

    speak(language)
    with LineLog(options.log or read_line_file(options.line).log or default_log()) as logbook:
        app = QApplication.instance() or QApplication(["nodule-data"])
        if language == "zh" and not QFontDatabase.families(QFontDatabase.WritingSystem.SimplifiedChinese):
            raise NoduleError("This computer has no Chinese font. On Debian: apt install fonts-noto-cjk")
        window = Window(logbook, options, lock_thresholds)
        window.start(model, source, options.watch)
        window.show()
        # Python sees a signal only while it runs, so the timer wakes it.
        timer = QTimer(window, interval=_SIGNAL_CHECK_MS)
        timer.timeout.connect(lambda: window.show_footer(footer() if footer else ""))
        timer.start()
        handlers = {number: signal.signal(number, lambda *_: app.quit()) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            app.exec()
        finally:
            window.close()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return window.shift.totals
