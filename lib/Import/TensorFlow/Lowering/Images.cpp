#include "Import/TensorFlow/Lowering/Images.h"

namespace lathe::tf {

ImageFormat::ImageFormat(nn::Builder &b, const nn::Node &node) : b(b), node(node) {
  const StringRef format = node.text("data_format", "NHWC");
  channelsFirst = format == "NCHW" || format == "NCDHW";
  LATHE_REQUIRE(channelsFirst || format == "NHWC" || format == "NDHWC", "the data format ",
                quote(format), " is not supported");
}

Value ImageFormat::enter(Value image) const {
  return channelsFirst ? b.moveAxis(image, 1, -1) : image;
}

Value ImageFormat::leave(Value image) const {
  return channelsFirst ? b.moveAxis(image, -1, 1) : image;
}

Shape ImageFormat::spatial(Dims list, size_t width) const {
  LATHE_REQUIRE(list.size() > 2 * width, "the list ", show(list), " is too short");
  const Dims channel = channelsFirst ? list.slice(width, width) : list.take_back(width);
  for (const int64_t entry : concatDims({list.take_front(width), channel}))
    LATHE_REQUIRE(entry == (width == 1 ? 1 : 0),
                  "a window over the batch or the channels is not supported");
  return Shape(list.slice(channelsFirst ? 2 * width : width, list.size() - 2 * width));
}

Shape ImageFormat::spatial(StringRef attribute, int64_t rank) const {
  return spatial(node.ints(attribute, Shape(rank, 1)));
}

Padding ImageFormat::pad(Value &image, nn::Term value) const {
  if (node.text("padding") != "EXPLICIT")
    return parseKind<Padding>(node.text("padding").lower());
  image =
      b.pad(image, concatDims({{0, 0}, spatial(node.ints("explicit_paddings"), 2), {0, 0}}), value);
  return Padding::Valid;
}

} // namespace lathe::tf
