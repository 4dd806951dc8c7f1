"""Jobs of the Translate workspace. They import slow libraries lazily, off the GUI thread."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.jobs import scans
from core.editing.document import Document
from core.mesh.mesh import Points
from core.progress import Progress, ProgressGenerator

if TYPE_CHECKING:
    from core.models.model import LatentModel, Model
    from core.registration.result import Registration
    from core.tasks.translate import Expressions


@dataclass(frozen=True, eq=False)
class TranslationSource:
    registration: "Registration"
    original: "Expressions"
    enhanced: "Expressions | None"
    """None if the enhancer and the expression model differ in template topology."""

    def compute_vertices(
        self, strengths: dict[str, float], *, enhanced: bool, raw_output: bool
    ) -> Points:
        expressions = self.enhanced if enhanced and self.enhanced else self.original
        return expressions.mix(strengths, raw_output)


@dataclass(frozen=True, eq=False)
class ExpressionSwap:
    """A request to replace the face's own expression before the expression strengths apply."""

    model: "LatentModel | None"
    """The active model. Unless it is a `rawscan` model, the pretrained `rawscan` model is used."""
    source_registration: "Registration | None"
    """The face that supplies the new expression; None only removes the expression."""


def prepare_translation(
    document: Document,
    registration: "Registration",
    enhancer: "Model",
    expression_model: "Model",
    swap: "ExpressionSwap | None",
) -> ProgressGenerator[TranslationSource]:
    yield Progress("Working out expressions", 0.3)
    from core.inference.expression_transfer import get_expression_model, transfer_expression
    from core.tasks.translate import Expressions, enhance

    if not expression_model.template.has_same_topology(registration.template):
        registration = scans.register_document(document, expression_model.template)

    def build_expressions(vertices: Points) -> Expressions:
        if swap:
            model = get_expression_model(registration.template, swap.model)
            source_vertices = None
            if swap.source_registration:
                model.check_template(swap.source_registration.template)
                source_vertices = swap.source_registration.vertices
            vertices = transfer_expression(model, vertices, source_vertices)
        return Expressions(expression_model, vertices)

    enhanced = None
    if enhancer.template.has_same_topology(expression_model.template):
        enhanced = build_expressions(enhance(registration, enhancer))
    return TranslationSource(registration, build_expressions(registration.vertices), enhanced)
