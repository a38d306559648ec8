#include "Data/Sounds.h"

#include "Support/Text.h"

#include <numeric>

namespace lathe {

bool isSoundFile(StringRef path) {
  return llvm::is_contained({"wav", "wave", "flac", "ogg", "aif", "aiff", "mp3"},
                            StringRef(path.rsplit('.').second.lower()));
}

Recording::Recording(std::string file, const Spec &input)
    : path(std::move(file)), dtype(input.dtype), shape(input.shape.value_or(Shape{1, kDynamic})) {
  const char *problem = media().readSound(path.c_str(), &format, 0, 0, nullptr);
  LATHE_REQUIRE(!problem, problem);
  LATHE_REQUIRE(format.frames > 0, "it is empty");
  // Time runs along the last axis, unless that is one for channels.
  constexpr int64_t kMostChannels = 8;
  const bool hasChannels = shape.size() > 1 && shape.back() > 0 && shape.back() <= kMostChannels;
  channels = hasChannels ? shape.back() : 1;
  const auto outer = MutableArrayRef(shape).drop_back(hasChannels);
  LATHE_REQUIRE(!outer.empty() && (isFloat(dtype) || dtype == DType::I16 || dtype == DType::I32) &&
                    llvm::all_of(outer.drop_back(), [](int64_t size) { return size <= 1; }),
                "a recording does not suit an input of ", input,
                "; if the model takes features, give those as arrays");
  LATHE_REQUIRE(channels == 1 || channels == format.channels, "it has ",
                counted(format.channels, "channel"), ", and the input ", input, " takes ",
                channels);
  length = outer.back() > 0 ? outer.back() : format.frames;
  llvm::fill(outer, 1);
  outer.back() = length;
}

int64_t Recording::pieces() const {
  return std::max<int64_t>(1, (format.frames + length / 2) / length);
}

Tensor Recording::piece(int64_t index) const {
  SoundFormat now = format;
  Tensor frames = Tensor::zeros(DType::F32, {length, format.channels});
  const char *problem = media().readSound(path.c_str(), &now, index * length,
                                          std::min(length, format.frames - index * length),
                                          frames.mutableData<float>());
  LATHE_REQUIRE(!problem, problem);
  const int64_t mixed = format.channels / channels;
  const float gain = (isFloat(dtype) ? 1.0F : 32768.0F) / static_cast<float>(mixed);
  Tensor made(DType::F32, shape);
  for (int64_t i = 0; i < made.size(); ++i) {
    const ArrayRef<float> frame = frames.values<float>().slice(i * mixed, mixed);
    made.mutableData<float>()[i] = gain * std::accumulate(frame.begin(), frame.end(), 0.0F);
  }
  return made.cast(dtype);
}

} // namespace lathe
