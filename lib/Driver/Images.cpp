#include "Driver/Images.h"

#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Sampling.h"
#include "Support/Text.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#include <png.h>
#include <turbojpeg.h>

namespace lathe {
namespace {

Tensor emptyImage(int64_t height, int64_t width, int64_t channels) {
  constexpr int64_t kMostPixels = 1 << 27;
  LATHE_REQUIRE(height > 0 && width > 0 && height * width <= kMostPixels, "it declares ", width,
                " by ", height, " pixels, and at most ", kMostPixels, " are read");
  return Tensor::zeros(DType::U8, {1, height, width, channels});
}

Tensor decodePng(StringRef bytes, int64_t channels) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const llvm::scope_exit close([&] { png_image_free(&image); });
  LATHE_REQUIRE(png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()),
                image.message);
  // 16-bit samples hold the same colours as 8-bit ones. Alpha is read, to be dropped and not
  // blended.
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  image.format = PNG_FORMAT_RGBA;
  Tensor pixels = emptyImage(image.height, image.width, 4);
  LATHE_REQUIRE(png_image_finish_read(&image, nullptr, pixels.mutableData<char>(), 0, nullptr),
                image.message);
  return kernels::slice(pixels, {0, 0, 0, 0},
                        {1, image.height, image.width, std::max<int64_t>(channels, 3)});
}

Tensor decodeJpeg(StringRef bytes, int64_t channels) {
  tjhandle decoder = tjInitDecompress();
  const llvm::scope_exit close([&] { tjDestroy(decoder); });
  int width = 0;
  int height = 0;
  int sampling = 0;
  int colours = 0;
  LATHE_REQUIRE(tjDecompressHeader3(decoder, bytes.bytes_begin(), bytes.size(), &width, &height,
                                    &sampling, &colours) == 0,
                tjGetErrorStr2(decoder));
  Tensor pixels = emptyImage(height, width, std::max<int64_t>(channels, 3));
  LATHE_REQUIRE(tjDecompress2(decoder, bytes.bytes_begin(), bytes.size(),
                              pixels.mutableData<uint8_t>(), 0, 0, 0,
                              channels == 4 ? TJPF_RGBA : TJPF_RGB, TJFLAG_LIMITSCANS) == 0,
                tjGetErrorStr2(decoder));
  return pixels;
}

/// float32 [1, height, width, channels], from 0 to 255.
Tensor decode(StringRef bytes, int64_t channels) {
  LATHE_REQUIRE(bytes.starts_with("\x89PNG") || bytes.starts_with("\xff\xd8"),
                "it is neither a PNG nor a JPEG file");
  const Tensor colours =
      (bytes[1] == 'P' ? decodePng(bytes, channels) : decodeJpeg(bytes, channels)).cast(DType::F32);
  if (channels != 1)
    return colours;
  Tensor grey(DType::F32, {1, colours.dim(1), colours.dim(2), 1});
  for (int64_t i = 0; i < grey.size(); ++i) {
    const float *rgb = colours.data<float>() + 3 * i;
    grey.mutableData<float>()[i] = std::round(0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]);
  }
  return grey;
}

Tensor cropMiddle(const Tensor &image, Dims size) {
  const int64_t height = std::clamp<int64_t>(image.dim(2) * size[0] / size[1], 1, image.dim(1));
  const int64_t width = std::clamp<int64_t>(image.dim(1) * size[1] / size[0], 1, image.dim(2));
  return kernels::slice(image, {0, (image.dim(1) - height) / 2, (image.dim(2) - width) / 2, 0},
                        {1, height, width, image.dim(3)});
}

Tensor perChannel(Binary kind, const Tensor &image, ArrayRef<double> numbers, StringRef flag) {
  if (numbers.empty())
    return image;
  LATHE_REQUIRE(numbers.size() == 1 || numbers.size() == image.dim(-1), flag, " has ",
                counted(numbers.size(), "number"), " for ", counted(image.dim(-1), "channel"));
  return kernels::binary(kind, image, Tensor::ofDoubles(DType::F32, std::ssize(numbers), numbers));
}

Flag numbersFlag(StringRef name, StringRef help, std::vector<double> &numbers) {
  return {name.str(), "R,G,B", help.str(), [name = name.str(), &numbers](StringRef text) {
            numbers.clear();
            for (const StringRef part : llvm::split(text, ','))
              if (part.trim().getAsDouble(numbers.emplace_back()))
                misuse(cat(name, " takes one number, or one for each channel, not ", quote(text)));
          }};
}

} // namespace

Flags flagsOf(ImageOptions &options) {
  auto takeSize = [&options](StringRef text) {
    const auto [height, width] = text.split(text.contains('x') ? 'x' : ',');
    uint16_t rows = 0;
    uint16_t columns = 0;
    if (height.getAsInteger(10, rows) ||
        (width.empty() ? height : width).getAsInteger(10, columns) || rows == 0 || columns == 0)
      misuse(cat("--image-size takes HEIGHT,WIDTH, not ", quote(text)));
    options.size = {rows, columns};
  };
  return {
      {"--image-size", "H,W", "What to resize images to (default: the input's size)", takeSize},
      switchFlag("--image-crop", "Cut out the middle of each image, rather than stretch it",
                 [&options] { options.crops = true; }),
      numbersFlag("--image-mean", "What to subtract from pixels of 0 to 255 (default: 0)",
                  options.mean),
      numbersFlag("--image-std", "What to divide them by then (default: 1)", options.deviation)};
}

bool isImageFile(StringRef path) {
  return llvm::is_contained({"png", "jpg", "jpeg"}, StringRef(path.rsplit('.').second.lower()));
}

Tensor readImage(const std::string &path, const Spec &input, const ImageOptions &options) {
  auto holdsChannels = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  Shape shape = input.shape.value_or(Shape{1, kDynamic, kDynamic, 3});
  const size_t rank = shape.size();
  // Without a batch axis, or without one for the channels.
  if (rank == 3)
    shape.insert(holdsChannels(shape[2]) || shape[0] == 3 ? shape.begin() : shape.end(), 1);
  LATHE_REQUIRE(shape.size() == 4 && (holdsChannels(shape[3]) || holdsChannels(shape[1])),
                "an image does not suit an input of ", input);
  const bool channelsFirst = !holdsChannels(shape[3]);
  if (channelsFirst)
    shape = permute(shape, {0, 2, 3, 1});

  Tensor image = decode(mapFile(path).view, shape[3]);
  Shape size = options.size;
  for (int64_t axis = 1; size.size() < 2; ++axis)
    size.push_back(shape[axis] > 0 ? shape[axis] : image.dim(axis));
  image = kernels::resize(Interpolation::Bilinear, options.crops ? cropMiddle(image, size) : image,
                          size, false, true);
  image = perChannel(Binary::Sub, image, options.mean, "--image-mean");
  image = perChannel(Binary::Div, image, options.deviation, "--image-std");
  if (isInteger(input.dtype))
    image = kernels::unary(Unary::Round, image).cast(input.dtype);
  if (channelsFirst)
    image = kernels::transpose(image, {0, 3, 1, 2});
  if (rank == 4 || !input.shape)
    return image;
  const Dims made = image.shape();
  return image.reshaped(input.compatible({input.dtype, Shape(made.drop_front())})
                            ? made.drop_front()
                            : made.drop_back());
}

} // namespace lathe
