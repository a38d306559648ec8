// Signal processing and detection.
include "NN/IR/Base.td"

def RealFourierOp : NN_Computation<"real_fourier",
    "The 2-D Fourier transform of real [..., height, width], as complex [..., height, width / 2 + 1]"> {
  let description = "Every other transform is built from this one, as it is all that LiteRT has.";
  let arguments = (ins AnyTensor:$input);
}

def SuppressOp : NN_Computation<"suppress", "Non-maximum suppression of boxes [count, 4]"> {
  let description = [{
    Keeps the best box above the score threshold, drops those that overlap it by the overlap
    threshold or more, and repeats. With a positive sigma the others' scores decay. Which of two
    equal scores goes first is left open. The results are padded to `limit` with 0.
  }];
  let arguments = (ins F32Tensor:$boxes, F32Tensor:$scores, NN_Ints:$limit,
                       F32Tensor:$overlap_threshold, F32Tensor:$score_threshold, F32Tensor:$sigma);
  let results = (outs NN_Ints:$positions, F32Tensor:$kept_scores, NN_Ints:$count);
}
