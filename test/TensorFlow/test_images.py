import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check

IMAGE = np.abs(normal(2, 7, 9, 3)) % 1
BOXES = np.abs(normal(40, 4)) % 1
# Rounded, so that many are equal.
SCORES = np.round(np.abs(normal(40)), 1)


@pytest.mark.parametrize(
    "method", ["area", "bicubic", "bilinear", "gaussian", "lanczos3", "mitchellcubic"]
)
@pytest.mark.parametrize("antialias", [False, True])
def test_resize_methods(method, antialias):
    check(lambda x: tf.image.resize(x, [4, 13], method, antialias=antialias), IMAGE)


@pytest.mark.parametrize("op", [tf.raw_ops.ResizeBicubic, tf.raw_ops.ResizeArea])
@pytest.mark.parametrize("corners", [False, True])
def test_older_resizes_of_any_size(op, corners):
    check(
        lambda x: op(images=x, size=[11, 4], align_corners=corners),
        IMAGE,
        also=[normal(2, 5, 6, 3)],
    )


@pytest.mark.parametrize("method, size", [("bilinear", [3, 4]), ("nearest", [5, 1])])
def test_crop_and_resize(method, size):
    def crop(x, boxes):
        return tf.image.crop_and_resize(x, boxes, [1, 0, 1, 1, 0], size, method, -2.0)

    check(crop, IMAGE, BOXES[:5] * 1.4 - 0.2)


@pytest.mark.parametrize("mode", ["CONSTANT", "REFLECT", "WRAP", "NEAREST"])
@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
def test_projective_transform(mode, interpolation):
    def warp(x, transforms):
        options = {"fill_mode": mode, "interpolation": interpolation, "fill_value": 0.5}
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=x, transforms=transforms, output_shape=[6, 8], **options
        )

    check(warp, IMAGE, normal(2, 8) * np.float32([1, 1, 4, 1, 1, 4, 0.02, 0.02]))


@pytest.mark.parametrize(
    "function",
    [
        tf.image.rgb_to_hsv,
        tf.image.hsv_to_rgb,
        lambda x: tf.image.adjust_hue(x, -0.3),
        lambda x: tf.image.adjust_saturation(x, 1.7),
        lambda x: tf.image.adjust_contrast(x, 0.4),
    ],
)
def test_colour(function):
    check(function, IMAGE)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_patches(padding):
    def patches(x):
        return tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], padding)

    check(patches, IMAGE, also=[normal(1, 8, 6, 3)])


@pytest.mark.parametrize(
    "suppress",
    [
        lambda b, s: tf.image.non_max_suppression(b, s, 30, 0.1, 0.3),
        lambda b, s: tf.image.non_max_suppression(b, s, 5, 0.0),
        lambda b, s: tf.image.non_max_suppression(b, s, 50, 1.0, 0.5),
        lambda b, s: tf.size(tf.image.non_max_suppression(b, s, 5, 0.5, 100.0)),
        lambda b, s: tf.image.non_max_suppression_with_scores(b, s, 30, 0.2, 0.3, 0.1),
        lambda b, s: tf.image.non_max_suppression_overlaps(np.abs(normal(40, 40)), s, 9, 1.5),
        lambda b, s: tf.raw_ops.NonMaxSuppressionV4(
            boxes=b,
            scores=s,
            max_output_size=30,
            iou_threshold=0.1,
            score_threshold=0.3,
            pad_to_max_output_size=True,
        ),
    ],
)
def test_suppression(suppress):
    check(suppress, BOXES, SCORES)


def test_an_overlap_of_exactly_the_threshold_is_kept():
    boxes = np.float32([[0, 0, 1, 2], [0, 0, 1, 1]])
    check(lambda b, s: tf.image.non_max_suppression(b, s, 2, 0.5), boxes, np.float32([2, 1]))


@pytest.mark.parametrize("sets, total", [(1, 9), (3, 30)])
def test_combined_suppression(sets, total):
    corners = np.abs(normal(2, 12, sets, 2)) / 2
    boxes = np.concatenate([corners, corners + 0.5], -1)
    check(
        lambda b, s: tf.image.combined_non_max_suppression(b, s, 5, total, 0.3, 0.2),
        boxes,
        normal(2, 12, 3),
    )
