import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from core.errors import StudioError
from core.inference.heads.eye_texture import DEFAULT_IRIS_COLOR, estimate_iris_color
from core.inference.heads.eyes import EyeRig, get_eye_rims
from core.inference.heads.head_model import HEAD_MODEL_PATH, get_head_model, supports_heads
from core.inference.heads.head_texture import estimate_skin_color
from core.inference.heads.mouth import MouthRig
from core.inference.heads.skin import generate_face_image
from core.inference.heads.whole_head import create_whole_head, paint_head
from core.mesh.align import Transform, fit_procrustes
from core.mesh.colors import sample_texture
from core.mesh.graph import find_boundary_edges, get_directed_edges
from core.mesh.normals import compute_area_vectors, normalize_vectors
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_for
from core.synthetic.population import get_built_in_population
from core.tasks.translate import MAX_STRENGTH, Expressions
from core.template.hairline import paint_hairline
from core.template.template import get_built_in_template

PERSON_COUNT = 6
BACKWARD = np.array([0, 0, -1.0])


def create_face(person, actions=None, strengths=None):
    population = get_built_in_population()
    if strengths is None:
        strengths = population.get_action_strengths(actions or {})
    return get_built_in_template().subdivision @ population.create_head(person, strengths)


def sample_people(rng, person_count):
    """Return random people, of whom the first is younger than 4 years."""
    people = [get_built_in_population().sample_person(rng, 1.2) for _ in range(100)]
    child = next(person for person in people if person.attributes["age_years"] < 4)
    return [child, *people[: person_count - 1]]


@pytest.fixture(scope="module")
def head():
    template = get_built_in_template()
    return create_whole_head(template, template.vertices)


@pytest.fixture(scope="module")
def posed_heads(head):
    """For each person, a list of `(face, deformed parts)` that starts with the neutral face."""
    rng = np.random.default_rng(16)
    model = load_for("expression")
    population = get_built_in_population()
    groups = []
    for person in sample_people(rng, PERSON_COUNT):
        neutral = create_face(person)
        expressions = Expressions(model, neutral)
        strengths = rng.choice([0.5, 1, MAX_STRENGTH], len(model.labels))
        faces = [
            neutral,
            *(expressions.mix({k: v}) for k, v in zip(model.labels, strengths, strict=True)),
            create_face(person, strengths=population.sample_random_expression(rng, 0.5)),
        ]
        groups.append([(face, head.deform(face)) for face in faces])
    return groups


def count_crossing_edges(surface, vertices, triangles):
    edges = get_directed_edges(triangles)
    starts, ends = vertices[edges.T]
    return (surface.cast_rays(starts, ends - starts, max_distance=1)[1] >= 0).sum()


def count_points_in_front(surface, points):
    return (surface.cast_rays(points, BACKWARD, max_distance=15)[1] >= 0).sum()


@pytest.mark.parametrize("part_name", ["teeth", "eyes"])
def test_part_stays_behind_skin(head, posed_heads, part_name):
    for group in posed_heads:
        for _, parts in group:
            skin = MeshQuery(parts["face"], head.parts["face"].triangles)
            vertices = parts[part_name]
            assert count_crossing_edges(skin, vertices, head.parts[part_name].triangles) == 0
            assert count_points_in_front(skin, vertices) == 0


def test_mouth_stays_inside_shallowest_jaws(head, template):
    population = get_built_in_population()
    faces = [create_face(population.sample_person(np.random.default_rng(i))) for i in range(100)]
    faces.sort(key=lambda face: np.ptp(face[template.landmarks[[66, 8]], 1]))
    for parts in map(head.deform, faces[:4]):
        skin = MeshQuery(parts["face"], head.parts["face"].triangles)
        cavity = head.parts["mouth_cavity"].triangles
        behind_lips = cavity[cavity.min(axis=1) >= 2 * len(template.lips)]
        assert count_crossing_edges(skin, parts["mouth_cavity"], behind_lips) == 0
        assert count_crossing_edges(skin, parts["teeth"], head.parts["teeth"].triangles) == 0


def test_teeth_recede_behind_lips_that_are_pushed_inwards(head, template):
    distances_mm = np.linalg.norm(
        template.vertices - template.vertices[template.lips].mean(0), axis=1
    )
    face = template.vertices + np.outer(9 * np.exp(-((distances_mm / 14) ** 2)), BACKWARD)
    parts = head.deform(face)
    skin = MeshQuery(parts["face"], head.parts["face"].triangles)
    assert count_points_in_front(skin, head.parts["teeth"].vertices) > 0
    assert count_points_in_front(skin, parts["teeth"]) == 0


def test_eyeballs_and_arches_are_rigid_and_only_lower_arch_follows_expression(posed_heads):
    is_lower = get_head_model().teeth_is_lower

    def split_bodies(parts):
        return [*np.split(parts["eyes"], 2), parts["teeth"][~is_lower], parts["teeth"][is_lower]]

    for (_, neutral_parts), *others in posed_heads:
        for _, parts in others:
            pairs = list(zip(split_bodies(neutral_parts), split_bodies(parts), strict=True))
            for rest, posed in pairs:
                assert np.abs(fit_procrustes(rest, posed)(rest) - posed).max() < 0.5
            # The starter model's expressions include a small motion of the whole skull.
            rest, posed = (
                np.array([body.mean(0) for body in side]) for side in zip(*pairs[:3], strict=True)
            )
            assert np.abs(pdist(rest) - pdist(posed)).max() < 1
        assert np.abs(others[-1][1]["eyes"] - neutral_parts["eyes"])[:, :2].max() < 0.5


def test_lower_arch_and_throat_follow_open_jaw(head, template):
    is_lower = get_head_model().teeth_is_lower
    rest_skin = head.parts["face"].vertices
    throat_index = np.linalg.norm(rest_skin - [0, -96, -28], axis=1).argmin()
    assert head.parts["face"].values["generated"][throat_index]
    for person in sample_people(np.random.default_rng(1), 3):
        faces = [create_face(person), create_face(person, {"jawOpen": 0.7})]
        closed, opened = map(head.deform, faces)
        chin_drop_mm = (faces[0] - faces[1])[template.landmarks[8], 1]
        teeth_drop_mm = (closed["teeth"] - opened["teeth"])[is_lower, 1].max()
        assert teeth_drop_mm == pytest.approx(chin_drop_mm, rel=0.35)
        assert (closed["face"] - opened["face"])[throat_index, 1] > 0.2 * chin_drop_mm


def test_open_eyes_show_pupils_and_closed_eyes_hide_them(head):
    for person in sample_people(np.random.default_rng(2), 4):
        for actions, expected_hidden in (({}, False), ({"eyeBlink": 1}, True)):
            parts = head.deform(create_face(person, actions))
            pupils = np.array([eye[eye[:, 2].argmax()] for eye in np.split(parts["eyes"], 2)])
            skin = MeshQuery(parts["face"], head.parts["face"].triangles)
            assert list(skin.cast_rays(pupils, -BACKWARD)[1] >= 0) == [expected_hidden] * 2


def test_skin_is_open_only_where_sockets_and_cavity_start(head, posed_heads):
    boundary = np.unique(find_boundary_edges(head.parts["face"].triangles))
    for group in posed_heads:
        _, parts = group[-1]
        linings = np.vstack([parts["eye_sockets"], parts["mouth_cavity"]])
        distances_mm = np.linalg.norm(parts["face"][boundary, None] - linings, axis=2)
        assert distances_mm.min(axis=1).max() < 1e-3


def find_border_triangle_pairs(face):
    """Return (N, 2) adjacent triangles across the face's border, and those just inside it."""
    is_completed = face.values["generated"][face.triangles].any(axis=1)
    is_at_border = np.isin(face.triangles, face.triangles[is_completed]).any(axis=1)
    edges = map(tuple, get_directed_edges(face.triangles).tolist())
    owners = {edge: index // 3 for index, edge in enumerate(edges) if is_at_border[index // 3]}
    pairs = np.array([(i, owners[b, a]) for (a, b), i in owners.items() if (b, a) in owners])
    completed_counts = is_completed[pairs].sum(axis=1)
    return pairs[completed_counts == 1], pairs[completed_counts == 0]


def test_completion_bends_at_seam_about_as_much_as_face(head, posed_heads):
    face = head.parts["face"]
    pair_sets = find_border_triangle_pairs(face)
    for group in posed_heads:
        for _, parts in group:
            normals = normalize_vectors(compute_area_vectors(parts["face"], face.triangles))
            seam_degrees, face_degrees = (
                np.degrees(np.arccos(np.vecdot(*normals[pairs.T]).clip(max=1))).mean()
                for pairs in pair_sets
            )
            assert seam_degrees < face_degrees + 4


def test_skin_contains_face_unchanged_and_marks_the_rest_as_generated(head, posed_heads, template):
    face, parts = posed_heads[1][2]
    is_generated = head.parts["face"].values["generated"] > 0
    distances_mm = MeshQuery(face, template.triangles).find_closest_points(parts["face"]).distances
    assert distances_mm[~is_generated].max() < 1e-3 < distances_mm[is_generated].min()
    added_parts = [part for name, part in head.parts.items() if name != "face"]
    assert all(part.values["generated"].all() for part in added_parts)


def test_pickled_head_follows_similarity_transform(head, posed_heads):
    face, parts = posed_heads[2][3]
    transform = Transform(
        Rotation.from_rotvec([0.3, 2, -1]).as_matrix(), np.array([90, 5, -7]), 1.1
    )
    moved_parts = pickle.loads(pickle.dumps(head)).deform(transform(face))
    assert moved_parts.keys() == head.parts.keys()
    for name, vertices in parts.items():
        assert np.abs(moved_parts[name] - transform(vertices)).max() < 0.01


def test_separate_rigs_equal_parts_of_whole_head(posed_heads, template):
    face, parts = posed_heads[3][4]
    for rig in (
        MouthRig(template, template.vertices),
        EyeRig(template, template.vertices, (9, 9, 9)),
    ):
        for name, vertices in rig.deform(face).items():
            np.testing.assert_allclose(vertices, parts[name])


@pytest.mark.parametrize("has_hair", [False, True])
def test_colors_are_continuous_across_seam(head, template, has_hair):
    gradient = np.linspace([150, 95, 70], [215, 160, 135], 1024).astype(np.uint8)
    image = generate_face_image(template, 3) if has_hair else np.tile(gradient, (1024, 1, 1))
    face = paint_head(head, image)["face"]
    centers = face.texture.corner_uv.mean(axis=1)[find_border_triangle_pairs(face)[0]]
    without_grain = cv2.GaussianBlur(face.texture.image, (0, 0), 2)
    differences = np.diff(sample_texture(without_grain, centers).astype(float), axis=1)
    assert np.median(np.abs(differences)) < 5


def get_crown_color(face):
    is_on_crown = face.vertices[face.triangles[:, 0], 1] > 125
    return sample_texture(face.texture.image, face.texture.corner_uv[is_on_crown]).mean(axis=(0, 1))


def test_head_takes_skin_and_iris_colors_from_face_image(head, template):
    skin_color = (120, 80, 60)
    iris_color = (50, 110, 170)
    image = np.full((1024, 1024, 3), skin_color, np.uint8)
    assert estimate_iris_color(image) == pytest.approx(DEFAULT_IRIS_COLOR)
    for rim in (1024 * get_eye_rims(template.uv)).astype(np.int32):
        cv2.fillPoly(image, [rim], (220, 220, 220))
        cv2.circle(image, ((rim.min(0) + rim.max(0)) // 2).tolist(), 19, iris_color, -1)
    parts = paint_head(head, image)
    iris = sample_texture(parts["eyes"].texture.image, np.array([[0.66, 0.5], [0.34, 0.5]]))
    chromaticity = iris.sum(axis=0) / iris.sum()
    assert chromaticity == pytest.approx(np.divide(iris_color, sum(iris_color)), abs=0.03)
    assert get_crown_color(parts["face"]) == pytest.approx(skin_color, abs=10)


def test_painted_hairline_colors_scalp(head):
    hair_color = (110, 70, 30)
    image = paint_hairline(np.full((1024, 1024, 3), (220, 175, 150), np.uint8), hair_color)
    assert get_crown_color(paint_head(head, image)["face"]) == pytest.approx(hair_color, abs=25)


def test_procedural_skin_is_seeded_and_spans_light_to_dark(template):
    images = [generate_face_image(template, seed) for seed in range(6)]
    assert np.array_equal(images[4], generate_face_image(template, 4))
    red_values = [estimate_skin_color(image)[0] for image in images]
    assert min(red_values) < 135
    assert max(red_values) > 215


def test_custom_topology_raises_error(template):
    custom = replace(template, triangles=template.triangles[:-1])
    assert not supports_heads(custom)
    with pytest.raises(StudioError, match="require the built-in template"):
        create_whole_head(custom, custom.vertices)


def test_head_model_is_within_size_limit():
    assert HEAD_MODEL_PATH.stat().st_size <= 4e6
