"""Choose one face of a picture, or say why none can be used."""

from core.errors import NoFaceError
from core.registration.photograph.detection import MIN_FACE_PIXELS, DetectedFace


def choose_face(faces: list[DetectedFace], face_index: int | None, name: str) -> DetectedFace:
    """Return `faces[face_index]`, or with None the only face. Messages count from 1."""
    if not faces:
        raise NoFaceError(
            f"No face was found in {name}: it must show one from the front, not in profile, "
            f"and at least {MIN_FACE_PIXELS} pixels high."
        )
    if face_index is None and len(faces) == 1:
        return faces[0]
    if face_index is not None and 0 <= face_index < len(faces):
        return faces[face_index]
    descriptions = "; ".join(
        "{}: at x {}, y {}, {} x {} pixels".format(number, *face.box)
        for number, face in enumerate(faces, 1)
    )
    problem = f"are {len(faces)} faces" if face_index is None else f"is no face {face_index + 1}"
    raise NoFaceError(
        f"There {problem} in {name}; choose one with --face N, or face=N in Python "
        f"({descriptions})."
    )
