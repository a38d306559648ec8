// Images are [batch, spatial..., channels]. A bias is a vector along the result's last axis.
include "Dialect/NN/IR/Base.td"

def MatmulOp : NN_Computation<"matmul", "Matrix products; the batch axes broadcast",
    "Contracts", "All", "Other"> {
  let arguments = (ins NN_Numbers:$input, NN_Numbers:$weights, Optional<NN_Numbers>:$bias,
                       NN_Flag:$transpose_input, NN_Flag:$transpose_weights,
                       NN_Activation:$activation);
  let example = [{
    nn.matmul %a, %b {transpose_weights = true} : (tensor<2x3xf32>, tensor<4x3xf32>) ->
    tensor<2x4xf32>
  }];
}

class NN_Convolution<string mnemonic, string meaning>
    : NN_Computation<mnemonic, meaning, "Contracts", "All", "SameBatch"> {
  let arguments = (ins NN_Numbers:$input, NN_Numbers:$weights, Optional<NN_Numbers>:$bias,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       NN_Kind<"Padding">:$padding, NN_Activation:$activation);
}

def ConvOp : NN_Convolution<"conv", "Convolution with weights [outputs, kernel..., inputs / groups]"> {
  let example = [{
    nn.conv %a, %b {dilations = array<i64: 1, 1>, padding = "same", strides = array<i64: 1, 1>} :
    (tensor<1x8x8x3xf32>, tensor<4x3x3x3xf32>) -> tensor<1x8x8x4xf32>
  }];
}

def DepthwiseConvOp : NN_Convolution<"depthwise_conv",
    "Convolution of each channel alone, with weights [1, kernel..., inputs * multiplier]"> {
  let example = [{
    nn.depthwise_conv %a, %b {dilations = array<i64: 1, 1>, padding = "same", strides = array<i64:
    1, 1>} : (tensor<1x8x8x3xf32>, tensor<1x3x3x3xf32>) -> tensor<1x8x8x3xf32>
  }];
}

def TransposeConvOp : NN_Computation<"transpose_conv",
    "The transpose of a convolution over `shape`, with weights [outputs, kernel..., inputs]",
    "Contracts", "FloatsLikeFirst", "Other"> {
  let arguments = (ins NN_Numbers:$input, NN_Numbers:$weights, NN_Ints:$shape,
                       Optional<NN_Numbers>:$bias, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, NN_Kind<"Padding">:$padding,
                       NN_Activation:$activation);
  let example = [{
    nn.transpose_conv %a, %b, %c {dilations = array<i64: 1, 1>, padding = "same", strides =
    array<i64: 1, 1>} : (tensor<1x8x8x3xf32>, tensor<4x3x3x3xf32>, tensor<4xi32>) ->
    tensor<1x8x8x4xf32>
  }];
}

def PoolOp : NN_Computation<"pool", "The max or the mean of each window, padding left out",
    "Computes", "First", "SameBatch"> {
  let arguments = (ins NN_Numbers:$input, NN_Kind<"Reduction">:$kind, DenseI64ArrayAttr:$window,
                       DenseI64ArrayAttr:$strides, NN_Kind<"Padding">:$padding,
                       NN_Activation:$activation);
  let example = [{
    nn.pool %a {kind = "max", padding = "valid", strides = array<i64: 2, 2>, window = array<i64:
    2, 2>} : (tensor<1x8x8x3xf32>) -> tensor<1x4x4x3xf32>
  }];
}

def ResizeOp : NN_Computation<"resize", "Resamples an image to [height, width]",
    RoleIf<"getKind() == Interpolation::Nearest", "Moves">.value, "First", "SameBatch"> {
  let arguments = (ins NN_Numbers:$input, NN_Ints:$size, NN_Kind<"Interpolation">:$kind,
                       NN_Flag:$align_corners, NN_Flag:$half_pixel_centers);
  let example = [{
    nn.resize %a, %b {kind = "bilinear"} : (tensor<1x8x8x3xf32>, tensor<2xi32>) ->
    tensor<1x16x16x3xf32>
  }];
}
