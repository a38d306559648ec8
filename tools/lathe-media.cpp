// liblathe-media.so: images and sound, each through its library. It is apart from the rest
// because loading those takes longer than converting a small model.
#include "Data/Media.h"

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

const char *readImage(const char *bytes, size_t size, void *context,
                      uint16_t *(*allocate)(void *, int64_t, int64_t)) {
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
  const OwnedImage image(
      AutoOrientImage(stored.get(), orientationOf(stored.get(), {bytes, size}), &problem),
      DestroyImageList);
  if (!image)
    return problem.text();
  uint16_t *pixels =
      allocate(context, static_cast<int64_t>(image->rows), static_cast<int64_t>(image->columns));
  if (!pixels)
    return "it is too large";
  return DispatchImage(image.get(), 0, 0, image->columns, image->rows, "RGBA", ShortPixel, pixels,
                       &problem)
             ? nullptr
             : problem.text();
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
