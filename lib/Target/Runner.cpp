#include "Target/Runner.h"

namespace lathe {

StringRef layerOfTensor(StringRef name) {
  const auto [layer, repeat] = name.rsplit(';');
  return llvm::all_of(repeat, llvm::isDigit) ? layer : name;
}

} // namespace lathe
