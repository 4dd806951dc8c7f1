"""How a workspace shows a model's output."""

from app.state.observable import Observable


class HeadOptions:
    def __init__(self) -> None:
        self.surface = Observable("head")
        """`head` (the scan's own surface, or a whole head), `template` or `raw`.

        `template` has the person's own detail, and `raw` is the model's output without it.
        """
        self.tints_generated = Observable(False)

    @property
    def shows_head(self) -> bool:
        return self.surface.value == "head"

    @property
    def is_raw_output(self) -> bool:
        return self.surface.value == "raw"
