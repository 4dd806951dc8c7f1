"""The shipped ONNX graphs compute what their torch modules do."""

import cv2
import numpy as np
import pytest
import torch

from core.registration.networks import predict_landmarks
from core.registration.opencv_network import get_network
from resources.recipes.network_export import DETECTOR, LANDMARKS, SEGMENTATION


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        (DETECTOR, [(1, 40, 40), (1, 32, 104), (1, 72, 48)]),
        (LANDMARKS, [(6, 128, 128), (2, 128, 128)]),
        (SEGMENTATION, [(2, 112, 176)]),
    ],
    ids=["detector", "landmarks", "segmentation"],
)
def test_graph_matches_torch_module(spec, shapes):
    module = spec.load_network()
    rng = np.random.default_rng(0)
    for shape in shapes:
        depths = 80 + rng.standard_normal(shape, np.float32).cumsum(axis=1)
        depths[rng.random(shape) < 0.1] = np.nan
        depths[1:2] = np.nan
        expected = module(torch.from_numpy(depths))
        expected = expected if isinstance(expected, tuple) else (expected,)
        actual = get_network(spec.graph_path).compute_outputs({"": depths}, spec.output_names)
        for actual_output, expected_output in zip(actual, expected, strict=True):
            np.testing.assert_allclose(
                actual_output, expected_output.numpy(), atol=1e-3, equal_nan=False, strict=True
            )


def test_landmarks_do_not_depend_on_the_thread_count():
    depths = np.random.default_rng(0).normal(size=(6, 128, 128)).cumsum(axis=1)
    expected = predict_landmarks(depths)
    original_count = cv2.getNumThreads()
    try:
        for thread_count in range(1, 5):
            cv2.setNumThreads(thread_count)
            np.testing.assert_equal(predict_landmarks(depths), expected)
    finally:
        cv2.setNumThreads(original_count)
