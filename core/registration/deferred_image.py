"""An image that is computed on first use."""

from collections.abc import Callable

from core.mesh.mesh import Array


class DeferredImage:
    """Holds an image, or a function that returns one, which is called at most once."""

    def __init__(self, source: Array | Callable[[], Array] | None = None) -> None:
        self._source = source

    def get_image(self) -> Array | None:
        source = self._source
        if callable(source):
            source = self._source = source()
        return source

    def __reduce__(self) -> tuple[type, tuple[Array | None]]:
        """Pickle the image, since the function refers to a whole scan and its texture."""
        return DeferredImage, (self.get_image(),)
