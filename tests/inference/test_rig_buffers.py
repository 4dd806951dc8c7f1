from dataclasses import replace

import numpy as np

from core.inference.heads.rig_buffers import RigBuffers
from core.mesh.normals import compute_vertex_normals
from tests.support.split_rig import SplitRig
from tests.support.textured_meshes import apply_pattern_texture


def test_normals_are_continuous_across_parts_and_texture_seams(template):
    mesh = apply_pattern_texture(template.vertices, template.triangles)
    rig = SplitRig(mesh, ["upper", "lower"])
    rig_buffers = RigBuffers(rig)
    deformed = template.vertices * [1, 0.8, 1.5]
    expected_normals = compute_vertex_normals(deformed, template.triangles)
    for name, pose in rig_buffers.compute_poses(deformed).items():
        indices = rig_buffers.buffers[name].gather_values(rig.vertex_indices[name])
        assert len(indices) > len(rig.vertex_indices[name])
        assert np.allclose(pose.vertices, deformed[indices], atol=1e-4)
        assert np.allclose(pose.normals, expected_normals[indices], atol=1e-3)


def test_non_finite_vertex_does_not_reach_the_poses(template):
    vertices = template.vertices.copy()
    vertices[100] = np.nan
    mesh = replace(apply_pattern_texture(template.vertices, template.triangles), vertices=vertices)
    poses = RigBuffers(SplitRig(mesh, ["upper", "lower"])).compute_poses(vertices)
    assert all(np.isfinite(array).all() for pose in poses.values() for array in pose)
