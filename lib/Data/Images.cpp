#include "Data/Images.h"

#include "Data/Media.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Sampling.h"
#include "Kernels/UnaryKind.h"
#include "Support/Text.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe {
namespace {

/// What 255 is in 16 bits, over 255.
constexpr float kWidening = 257;

/// float32 [1, height, width, channels], from 0 to 255. Alpha is dropped, not blended.
Tensor decode(const std::string &path, int64_t channels) {
  const Bytes file = mapFile(path);
  Tensor rgba;
  const char *problem = media().readImage(
      path.c_str(), file.view.data(), file.view.size(), &rgba,
      [](void *out, int64_t height, int64_t width) -> uint16_t * {
        try {
          return (*static_cast<Tensor *>(out) = Tensor(DType::U16, {height, width, 4}))
              .mutableData<uint16_t>();
        } catch (const std::exception &) {
          return nullptr;
        }
      });
  LATHE_REQUIRE(!problem, problem);
  Tensor image(DType::F32, {1, rgba.dim(0), rgba.dim(1), channels});
  float *out = image.mutableData<float>();
  for (const uint16_t *in = rgba.data<uint16_t>(); in != rgba.values<uint16_t>().end(); in += 4) {
    std::array<float, 4> pixel{};
    std::transform(in, in + 4, pixel.begin(), [](float x) { return x / kWidening; });
    if (channels == 1 && (in[0] != in[1] || in[1] != in[2]))
      pixel[0] = std::round(0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2]);
    out = std::copy_n(pixel.begin(), channels, out);
  }
  return image;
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
  return llvm::is_contained({"avif", "bmp", "gif", "heic", "heif", "jfif", "jpe", "jpeg", "jpg",
                             "jxl", "pbm", "pgm", "png", "pnm", "ppm", "tif", "tiff", "webp"},
                            StringRef(path.rsplit('.').second.lower()));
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

  Tensor image = decode(path, shape[3]);
  Shape size = options.size;
  for (int64_t axis = 1; size.size() < 2; ++axis)
    size.push_back(shape[axis] > 0 ? shape[axis] : image.dim(axis));
  image = kernels::resize(Interpolation::Bilinear, options.crops ? cropMiddle(image, size) : image,
                          size, false, true);
  image = perChannel(Binary::Sub, image, options.mean, "--image-mean");
  image = perChannel(Binary::Div, image, options.deviation, "--image-std");
  if (input.dtype == DType::U16)
    image = perChannel(Binary::Mul, image, double{kWidening}, "");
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
