#include "DeepPixels.h"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <png.h>
#include <regex>
#include <tiffio.h>

namespace lathe {
namespace {

/// `samples` is grey or RGB, with or without alpha.
void put(uint16_t *pixel, const uint16_t *samples, size_t count) {
  const size_t colours = count < 3 ? 1 : 3;
  for (size_t i = 0; i < 3; ++i)
    pixel[i] = samples[i % colours];
  if (count > colours)
    pixel[3] = samples[colours];
}

bool readPng(png_structp png, png_infop info, FILE *file, Pixels &pixels) {
  // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): libpng has no other way to fail.
  if (setjmp(png_jmpbuf(png)))
    return false;
  png_init_io(png, file);
  png_read_png(png, info, PNG_TRANSFORM_SWAP_ENDIAN, nullptr);
  if (png_get_image_height(png, info) != pixels.height ||
      png_get_image_width(png, info) != pixels.width || png_get_bit_depth(png, info) != 16)
    return false;
  const size_t count = png_get_channels(png, info);
  for (size_t row = 0; row < pixels.height; ++row)
    for (size_t column = 0; column < pixels.width; ++column)
      put(pixels.at(row, column),
          reinterpret_cast<uint16_t *>(png_get_rows(png, info)[row]) + column * count, count);
  return true;
}

bool readPng(const char *path, Pixels &pixels) {
  const std::unique_ptr<FILE, int (*)(FILE *)> file(fopen(path, "rbe"), fclose);
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp png, const char *) { png_longjmp(png, 1); },
      [](png_structp, const char *) {});
  png_infop info = png_create_info_struct(png);
  const bool isRead = file && info && readPng(png, info, file.get(), pixels);
  png_destroy_read_struct(&png, &info, nullptr);
  return isRead;
}

bool readTiff(const char *path, Pixels &pixels) {
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  const auto ignore = [](TIFF *, void *, const char *, const char *, va_list) { return 1; };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), ignore, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore, nullptr);
  const std::unique_ptr<TIFF, decltype(&TIFFClose)> owner(TIFFOpenExt(path, "r", options.get()),
                                                          TIFFClose);
  TIFF *tiff = owner.get();
  if (!tiff)
    return false;
  const auto field = [&](uint32_t tag, auto value) {
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
  };
  const auto word = [&](uint32_t tag) { return field(tag, uint16_t{}); };
  const size_t count = word(TIFFTAG_SAMPLESPERPIXEL);
  if (word(TIFFTAG_BITSPERSAMPLE) != 16 || word(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT ||
      word(TIFFTAG_PHOTOMETRIC) != (count < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB) ||
      (count > 1 && word(TIFFTAG_PLANARCONFIG) != PLANARCONFIG_CONTIG))
    return true;

  // A strip is a tile as wide as the image.
  const bool isTiled = TIFFIsTiled(tiff);
  const size_t width = isTiled ? field(TIFFTAG_TILEWIDTH, 0U) : pixels.width;
  const size_t height = isTiled ? field(TIFFTAG_TILELENGTH, 0U)
                                : std::min<size_t>(field(TIFFTAG_ROWSPERSTRIP, 0U), pixels.height);
  if (width * height == 0 || width * height > (size_t{1} << 30) / count)
    return false;
  std::vector<uint16_t> tile(height * width * count);
  const auto read = isTiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  uint32_t index = 0;
  for (size_t top = 0; top < pixels.height; top += height)
    for (size_t left = 0; left < pixels.width; left += width) {
      if (read(tiff, index++, tile.data(), 2 * std::ssize(tile)) < 0)
        return false;
      for (size_t row = 0; row < std::min(height, pixels.height - top); ++row)
        for (size_t column = 0; column < std::min(width, pixels.width - left); ++column)
          put(pixels.at(top + row, left + column), &tile[(row * width + column) * count], count);
    }
  return true;
}

bool readPnm(std::string_view file, Pixels &pixels) {
  // The last of the three numbers is the value of white.
  static const std::regex kHeader(R"(P[56](?:(?:\s|#.*[\r\n])+(\d{1,9})){3}\s)");
  const std::string start(file.substr(0, 1024));
  std::smatch header;
  if (!std::regex_search(start, header, kHeader, std::regex_constants::match_continuous) ||
      std::stoul(header[1]) < 256)
    return true;
  const size_t white = std::stoul(header[1]);
  const size_t count = file[1] == '5' ? 1 : 3;
  file.remove_prefix(header.length());
  if (file.size() < 2 * count * pixels.height * pixels.width)
    return false;
  const auto *bytes = reinterpret_cast<const uint8_t *>(file.data());
  for (size_t i = 0; i < pixels.height * pixels.width; ++i)
    for (size_t colour = 0; colour < 3; ++colour) {
      const uint8_t *sample = bytes + 2 * (i * count + colour % count);
      const size_t value = std::min<size_t>(sample[0] << 8 | sample[1], white);
      pixels.values[4 * i + colour] = (value * UINT16_MAX + white / 2) / white;
    }
  return true;
}

} // namespace

bool readDeepPixels(std::string_view file, const char *path, Pixels &pixels) {
  constexpr size_t kPngDepthAt = 24;
  if (file.starts_with("\x89PNG"))
    return file.size() <= kPngDepthAt || file[kPngDepthAt] != 16 || readPng(path, pixels);
  if (file.starts_with("II") || file.starts_with("MM"))
    return readTiff(path, pixels);
  return readPnm(file, pixels);
}

} // namespace lathe
