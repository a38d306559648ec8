// Images are [batch, spatial..., channels]. A bias is a vector along the result's last axis.
include "Dialect/NN/IR/Base.td"

def MatmulOp : NN_Computation<"matmul", "Matrix products; the batch axes broadcast"> {
  let arguments = (ins AnyTensor:$input, AnyTensor:$weights, Optional<AnyTensor>:$bias,
                       NN_Flag:$transpose_input, NN_Flag:$transpose_weights,
                       NN_Activation:$activation);
}

class NN_Convolution<string mnemonic, string meaning> : NN_Computation<mnemonic, meaning> {
  let arguments = (ins AnyTensor:$input, AnyTensor:$weights, Optional<AnyTensor>:$bias,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       NN_Kind<"Padding">:$padding, NN_Activation:$activation);
}

def ConvOp : NN_Convolution<"conv", "Convolution with weights [outputs, kernel..., inputs / groups]">;

def DepthwiseConvOp : NN_Convolution<"depthwise_conv",
    "Convolution of each channel alone, with weights [1, kernel..., inputs * multiplier]">;

def TransposeConvOp : NN_Computation<"transpose_conv",
    "The transpose of a convolution over `shape`, with weights [outputs, kernel..., inputs]"> {
  let arguments = (ins AnyTensor:$input, AnyTensor:$weights, NN_Ints:$shape,
                       Optional<AnyTensor>:$bias, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, NN_Kind<"Padding">:$padding,
                       NN_Activation:$activation);
}

def PoolOp : NN_Computation<"pool", "The max or the mean of each window, padding left out"> {
  let arguments = (ins AnyTensor:$input, NN_Kind<"Reduction">:$kind, DenseI64ArrayAttr:$window,
                       DenseI64ArrayAttr:$strides, NN_Kind<"Padding">:$padding,
                       NN_Activation:$activation);
}

def ResizeOp : NN_Computation<"resize", "Resamples an image to [height, width]"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$size, NN_Kind<"Interpolation">:$kind,
                       NN_Flag:$align_corners, NN_Flag:$half_pixel_centers);
}
