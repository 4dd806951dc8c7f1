"""The window preferences that persist between launches."""

from pathlib import Path

from PySide6.QtCore import QSettings, QStandardPaths

from core.io.photographs import PHOTOGRAPH_SUFFIXES, UNSUPPORTED_IMAGE_SUFFIXES
from core.io.video_capture import VIDEO_SUFFIXES

MAX_RECENT_PATHS = 10
MEDIA_SUFFIXES = (*PHOTOGRAPH_SUFFIXES, *UNSUPPORTED_IMAGE_SUFFIXES, *VIDEO_SUFFIXES)


def get_app_data_directory() -> Path:
    return Path(
        QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppLocalDataLocation)
    )


def get_cache_directory() -> Path:
    return Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.CacheLocation))


def get_preferences() -> QSettings:
    return QSettings(str(get_app_data_directory() / "window.ini"), QSettings.Format.IniFormat)


def get_recent_paths() -> list[Path]:
    return [Path(name) for name in get_preferences().value("recent", [], list)]  # type: ignore[attr-defined]


def add_recent_paths(paths: list[Path]) -> None:
    """Prepend `paths` to the recent paths, except for photographs and videos."""
    paths = [path for path in paths if path.suffix.lower() not in MEDIA_SUFFIXES]
    unique_paths = dict.fromkeys(str(path.absolute()) for path in (*paths, *get_recent_paths()))
    get_preferences().setValue("recent", list(unique_paths)[:MAX_RECENT_PATHS])
