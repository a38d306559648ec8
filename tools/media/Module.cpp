// liblathe-media.so: images and sound, each through its library. It is apart from the rest
// because loading those takes longer than converting a small model.
#include "Data/Media.h"
#include "DeepPixels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <endian.h>
#include <magick/api.h>
#include <memory>
#include <mutex>
#include <sndfile.h>
#include <string>

namespace {

const char *failure(std::string reason) {
  thread_local std::string kept;
  return (kept = std::move(reason)).c_str();
}

/// GraphicsMagick also has formats that are scripts, or that start other programs.
bool holdsOnlyPixels(std::string_view format) {
  constexpr auto kFormats = std::to_array<std::string_view>(
      {"AVIF", "BIGTIFF", "BMP", "GIF", "HEIC", "HEIF", "JPEG", "JXL", "PBM", "PGM", "PNG", "PNM",
       "PPM", "P7", "TIFF", "WEBP"});
  return std::ranges::find(kFormats, format) != kFormats.end();
}

void startMagick() {
  InitializeMagickEx(nullptr, MAGICK_OPT_NO_SIGNAL_HANDER, nullptr);
  SetMagickResourceLimit(PixelsResource, 1 << 27);
  SetMagickResourceLimit(ThreadsResource, 1);
}

struct Problem : ExceptionInfo {
  Problem() : ExceptionInfo() { GetExceptionInfo(this); }
  Problem(const Problem &) = delete;
  ~Problem() { DestroyExceptionInfo(this); }

  [[nodiscard]] const char *text() const { return failure(reason ? reason : "it is damaged"); }
};

using OwnedImage = std::unique_ptr<Image, decltype(&DestroyImageList)>;

std::string_view exifChunkOf(std::string_view png) {
  for (size_t at = 8; at + 8 <= png.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &png[at], sizeof length);
    if (png.substr(at + 4, 4) == "eXIf")
      return png.substr(at + 8, be32toh(length));
    at += size_t{12} + be32toh(length);
  }
  return {};
}

/// GraphicsMagick reads EXIF only as a JPEG file holds it, after a mark that the others lack.
OrientationType orientationOf(Image *image, std::string_view file) {
  size_t size = 0;
  const auto *profile = reinterpret_cast<const char *>(GetImageProfile(image, "EXIF", &size));
  const std::string_view exif =
      file.starts_with("\x89PNG") ? exifChunkOf(file) : std::string_view(profile, size);
  if (!exif.empty() && !exif.starts_with("Exif")) {
    const std::string marked = std::string("Exif\0\0", 6).append(exif);
    SetImageProfile(image, "EXIF", reinterpret_cast<const unsigned char *>(marked.data()),
                    marked.size());
  }
  const ImageAttribute *tag = GetImageAttribute(image, "EXIF:Orientation");
  const bool isValid = tag && tag->value && tag->value[0] >= '1' && tag->value[0] <= '8';
  return isValid ? static_cast<OrientationType>(tag->value[0] - '0') : image->orientation;
}

bool isTransposed(OrientationType orientation) { return orientation >= LeftTopOrientation; }

void copyUpright(lathe::Pixels &pixels, OrientationType orientation, uint16_t *upright) {
  const auto isAnyOf = [&](auto... kinds) { return ((orientation == kinds) || ...); };
  const bool flipsRows = isAnyOf(BottomRightOrientation, BottomLeftOrientation, RightTopOrientation,
                                 RightBottomOrientation);
  const bool flipsColumns = isAnyOf(TopRightOrientation, BottomRightOrientation,
                                    RightBottomOrientation, LeftBottomOrientation);
  for (size_t row = 0; row < pixels.height; ++row)
    for (size_t column = 0; column < pixels.width; ++column) {
      const size_t y = flipsRows ? pixels.height - 1 - row : row;
      const size_t x = flipsColumns ? pixels.width - 1 - column : column;
      const size_t place = isTransposed(orientation) ? x * pixels.height + y : y * pixels.width + x;
      std::copy_n(pixels.at(row, column), 4, upright + 4 * place);
    }
}

const char *readImage(const char *path, const char *bytes, size_t size, void *context,
                      uint16_t *(*allocate)(void *, int64_t, int64_t)) try {
  static std::once_flag started;
  std::call_once(started, startMagick);
  Problem problem;
  const std::unique_ptr<ImageInfo, decltype(&DestroyImageInfo)> info(CloneImageInfo(nullptr),
                                                                     DestroyImageInfo);
  if (!GetMagickFileFormat(reinterpret_cast<const unsigned char *>(bytes), size, info->magick,
                           sizeof info->magick, &problem) ||
      !holdsOnlyPixels(info->magick))
    return "it is not an image of a common format";
  info->subrange = 1;
  const OwnedImage stored(BlobToImage(info.get(), bytes, size, &problem), DestroyImageList);
  // libjpeg only warns of a file that is cut short, and makes up the rest.
  if (!stored || problem.severity >= ErrorException ||
      (problem.reason && std::string_view(problem.reason).starts_with("Premature end of JPEG")))
    return problem.text();
  if (stored->colorspace == CMYKColorspace)
    TransformColorspace(stored.get(), RGBColorspace);
  lathe::Pixels pixels{stored->rows, stored->columns,
                       std::vector<uint16_t>(4 * stored->rows * stored->columns)};
  if (!DispatchImage(stored.get(), 0, 0, pixels.width, pixels.height, "RGBA", ShortPixel,
                     pixels.values.data(), &problem) ||
      !lathe::readDeepPixels({bytes, size}, path, pixels))
    return problem.text();
  const OrientationType orientation = orientationOf(stored.get(), {bytes, size});
  auto height = static_cast<int64_t>(pixels.height);
  auto width = static_cast<int64_t>(pixels.width);
  if (isTransposed(orientation))
    std::swap(height, width);
  uint16_t *upright = allocate(context, height, width);
  if (!upright)
    return "it is too large";
  copyUpright(pixels, orientation, upright);
  return nullptr;
} catch (const std::exception &) {
  return "it is too large";
}

const char *readSound(const char *path, lathe::SoundFormat *format, int64_t first, int64_t count,
                      float *frames) {
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, decltype(&sf_close)> file(sf_open(path, SFM_READ, &info),
                                                           sf_close);
  if (!file)
    return failure(sf_strerror(nullptr));
  if (count > 0 && (info.channels != format->channels || sf_seek(file.get(), first, SEEK_SET) < 0 ||
                    sf_readf_float(file.get(), frames, count) != count))
    return "it is damaged or cut short";
  *format = {info.frames, info.channels, info.samplerate};
  return nullptr;
}

} // namespace

extern "C" const lathe::Media lathe_media_v1{readImage, readSound};
