"""The time that it takes to create, paint and deform a whole head."""

from collections.abc import Callable
from functools import partial
from timeit import repeat, timeit

import numpy as np

from core.inference.heads.skin import generate_face_image
from core.inference.heads.whole_head import create_whole_head, paint_head
from core.template.template import get_built_in_template


def main() -> None:
    template = get_built_in_template()
    create_head = partial(create_whole_head, template, template.vertices)
    print(f"first create_whole_head: {1000 * timeit(create_head, number=1):.0f} ms")
    head = create_head()
    operations: dict[str, Callable[[], object]] = {
        "create_whole_head": create_head,
        "paint_head": partial(paint_head, head, generate_face_image(template, 1)),
        "deform": partial(head.deform, template.vertices),
    }
    for name, operation in operations.items():
        print(f"{name}: {1000 * np.median(repeat(operation, number=1, repeat=21)):.1f} ms")


if __name__ == "__main__":
    main()
