// Signal processing and detection.
include "Dialect/NN/IR/Base.td"

def Rfft2dOp : NN_Computation<"real_fourier",
    "The 2-D Fourier transform of real [..., height, width], as complex [..., height, width / 2 + 1]"> {
  let description = "Every other transform is built from this one, as it is all that LiteRT has.";
  let arguments = (ins AnyTensor:$input);
}

def NonMaxSuppressionOp : NN_Computation<"suppress", "Non-maximum suppression of boxes [count, 4]"> {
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
}

def DetectOp : NN_Computation<"detect", "Decodes an SSD's boxes, and suppresses overlapping ones"> {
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
}
