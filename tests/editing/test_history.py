import copy

from hypothesis import given
from hypothesis import strategies as st

from core.editing.document import Document, UndoHistory
from tests.editing.factories import EDITS, create_sphere, snapshot_document

ACTIONS = st.tuples(st.sampled_from([*EDITS, "undo", "redo"]), st.integers(0, 999))


@given(st.lists(ACTIONS, max_size=10), st.booleans())
def test_undo_restores_documents_exactly_within_memory_limit(actions, is_memory_limited):
    max_bytes = 30_000 if is_memory_limited else 10**9
    history = UndoHistory(Document(create_sphere(2)), max_bytes)
    original_snapshot = snapshot_document(copy.deepcopy(history.current))
    snapshots = {}
    for action, vertex_index in actions:
        if action == "undo":
            history.undo()
        elif action == "redo":
            history.redo()
        else:
            vertices = history.current.mesh.vertices
            point = vertices[vertex_index % len(vertices)].copy()
            history.push(action, EDITS[action](history.current, point))
            assert history.count_retained_bytes() <= max_bytes
        snapshot = snapshot_document(history.current)
        assert snapshots.setdefault(history.current, snapshot) == snapshot
    while history.undo_name:
        assert snapshots[history.current] == snapshot_document(history.current)
        history.undo()
    assert snapshot_document(history.current) == original_snapshot
