"""Send input events to the main window and read back its pixels."""

import numpy as np
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage, QKeySequence, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog

from app.views.video_dialog import VideoDialog

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_BUTTON = Qt.MouseButton.NoButton
NO_MODIFIERS = Qt.KeyboardModifier.NoModifier


def grab_pixels(widget):
    """Return the (H, W, 3) RGB image of `widget` as integers from 0 to 255."""
    QApplication.processEvents()
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
    rgba = np.array(image.constBits()).reshape(image.height(), image.width(), 4)
    return rgba[..., :3].astype(int)


def grab_viewport_pixels(view):
    return np.array_split(grab_pixels(view), len(view.viewports), axis=1)


def compute_skin_fraction(image):
    red, green, blue = image.T
    return ((red > green + 8) & (green > blue + 6)).mean()


def compute_changed_fraction(before, after):
    """Return the fraction of pixels in which a channel differs by more than 12."""
    return (np.abs(before - after).max(axis=2) > 12).mean()


def click_button(parent, text):
    (button,) = [
        child
        for child in parent.findChildren(QAbstractButton)
        if child.text() == text and child.isVisible()
    ]
    QTest.mouseClick(button, LEFT_BUTTON, pos=QPoint(8, button.height() // 2))


def move_mouse(widget, x_fraction, y_fraction, buttons=NO_BUTTON):
    position = QPointF(x_fraction * widget.width(), y_fraction * widget.height())
    event = QMouseEvent(
        QEvent.Type.MouseMove,
        position,
        widget.mapToGlobal(position),
        NO_BUTTON,
        buttons,
        NO_MODIFIERS,
    )
    QApplication.sendEvent(widget, event)


def drag_mouse(widget, start, end, *waypoints):
    """Drag from `start` through `waypoints` to `end`, all (x, y) fractions of the widget size."""
    points = [QPoint(int(x * widget.width()), int(y * widget.height())) for x, y in (start, end)]
    QTest.mousePress(widget, LEFT_BUTTON, pos=points[0])
    for x_fraction, y_fraction in (*waypoints, end):
        move_mouse(widget, x_fraction, y_fraction, buttons=LEFT_BUTTON)
    QTest.mouseRelease(widget, LEFT_BUTTON, pos=points[1])


def drop_files(window, *paths):
    mime_data = QMimeData()
    action = Qt.DropAction.CopyAction
    mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    QApplication.sendEvent(
        window, QDragEnterEvent(QPointF(500, 300), action, mime_data, LEFT_BUTTON, NO_MODIFIERS)
    )
    QApplication.sendEvent(
        window, QDropEvent(QPointF(500, 300), action, mime_data, LEFT_BUTTON, NO_MODIFIERS)
    )


def open_tab(window, text):
    index = [window.tabs.tabText(i) for i in range(window.tabs.count())].index(text)
    QTest.mouseClick(window.tabs, LEFT_BUTTON, pos=window.tabs.tabRect(index).center())
    QApplication.processEvents()
    return window.workspace


def project_to_view(view, point):
    """Return the 3D `point` as (x, y) fractions of the size of `view`, which has one viewport."""
    QApplication.processEvents()
    x, y = view.viewports[0].project_points(np.array([point]))[0]
    return (x + 1) / 2, (1 - y) / 2


def click_position(widget, x_fraction, y_fraction):
    QTest.mouseClick(
        widget,
        LEFT_BUTTON,
        pos=QPoint(round(x_fraction * widget.width()), round(y_fraction * widget.height())),
    )


def mock_save_dialog(monkeypatch, path):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    return path


def accept_video_dialog(window):
    (dialog,) = [child for child in window.findChildren(VideoDialog) if child.isVisible()]
    click_button(dialog, "OK")


def press_keys(window, sequence):
    window.activateWindow()
    assert QTest.qWaitForWindowActive(window, 60_000)
    QTest.keySequence(window, QKeySequence(sequence))
