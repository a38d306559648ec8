// Signal processing and detection.
include "Dialect/NN/IR/Base.td"

def Rfft2dOp : NN_Computation<"rfft2d",
    "The 2-D Fourier transform of real [..., height, width], as complex [..., height, width / 2 + 1]",
    "Computes", "First", "Other"> {
  let description = "Every other transform is built from this one, as it is all that LiteRT has.";
  let arguments = (ins NN_Floats:$input);
  let example = [{ nn.rfft2d %a : (tensor<2x4xf32>) -> tensor<2x3xcomplex<f32>> }];
}

def NonMaxSuppressionOp : NN_Computation<"non_max_suppression", "Non-maximum suppression of boxes [count, 4]",
    "Computes", "FloatsLikeFirst", "Other"> {
  let description = [{
    Keeps the best box above the score threshold, drops those that overlap it by the overlap
    threshold or more, and repeats. With a positive sigma the others' scores decay. Which of two
    equal scores goes first is left open. The results are padded to `limit` with 0.

    With `repeats_empty`, a kept box is dropped only by its overlap with itself, as in LiteRT's
    kernel. So one without area is kept again and again.
  }];
  let arguments = (ins F32Tensor:$boxes, F32Tensor:$scores, NN_Ints:$limit,
                       F32Tensor:$overlap_threshold, F32Tensor:$score_threshold, F32Tensor:$sigma,
                       NN_Flag:$repeats_empty);
  let results = (outs NN_Ints:$positions, F32Tensor:$kept_scores, NN_Ints:$count);
  let example = [{
    nn.non_max_suppression %a, %b, %c, %d, %e, %f : (tensor<9x4xf32>, tensor<9xf32>, tensor<i32>,
    tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<5xi32>, tensor<5xf32>, tensor<i32>)
  }];
}

def DetectOp : NN_Computation<"detect", "Decodes an SSD's boxes, and suppresses overlapping ones",
    "Computes", "FloatsLikeFirst", "Other"> {
  let description = [{
    The meaning of TFLite_Detection_PostProcess. `encodings` is [1, anchors, 4 or more], `scores`
    is [1, anchors, classes], perhaps with a background class first, and `anchors` is [anchors, 4].
    `scales` divide the encodings' y, x, height and width. With `per_class`, each class is
    suppressed apart and keeps that many boxes at most; without it, a box counts with its best
    score, and gives a row for each of its `classes_per_box` best classes. Rows past the count are
    0 here, and may be anything in LiteRT.
  }];
  let arguments = (ins F32Tensor:$encodings, F32Tensor:$scores, F32Tensor:$anchors,
                       NN_Int:$classes, NN_Int:$limit, NN_Int:$classes_per_box,
                       OptionalAttr<NN_Int>:$per_class, NN_Real:$score_threshold,
                       NN_Real:$overlap_threshold, DenseF32ArrayAttr:$scales);
  let results = (outs F32Tensor:$boxes, F32Tensor:$kept_classes, F32Tensor:$kept_scores,
                      F32Tensor:$count);
  let example = [{
    nn.detect %a, %b, %c {classes = 2, classes_per_box = 1, limit = 5, overlap_threshold = 0.5,
    scales = array<f32: 10.0, 10.0, 5.0, 5.0>, score_threshold = 0.1} : (tensor<1x9x4xf32>,
    tensor<1x9x2xf32>, tensor<9x4xf32>) -> (tensor<1x5x4xf32>, tensor<1x5xf32>, tensor<1x5xf32>,
    tensor<1xf32>)
  }];
}
