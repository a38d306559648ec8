#include "Kernels/InstructionSet.h"

#include "Support/Error.h"
#include "Support/Text.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <hwy/targets.h>

namespace lathe::kernels {
namespace {

using micro::Microkernel;

const Microkernel *forTests = nullptr;

std::string_view cap() {
  const char *name = std::getenv("LATHE_ISA");
  return name ? name : "";
}

/// The float kernels, which Highway chooses, keep to the cap too.
[[gnu::constructor]] void capVectors() {
  if (cap() == "portable")
    hwy::DisableTargets(HWY_STATIC_TARGET - 1);
  else if (cap() == "avx2" || cap() == "avx-vnni")
    hwy::DisableTargets(HWY_AVX2 - 1);
}

const Microkernel &choose() {
  const auto all = micro::microkernels();
  auto best = cap().empty() ? all.end() - 1 : std::ranges::find(all, cap(), &Microkernel::name);
  LATHE_REQUIRE(
      best != all.end(), "LATHE_ISA is ", quote(cap()), ", which is not among ",
      quoteAll(llvm::map_to_vector(all, [](auto *kernel) { return std::string(kernel->name); })));
  while (!(*best)->isSupported())
    --best;
  return **best;
}

} // namespace

const Microkernel &microkernel() {
  static const Microkernel &chosen = choose();
  return forTests ? *forTests : chosen;
}

void useMicrokernel(const Microkernel *kernel) { forTests = kernel; }

} // namespace lathe::kernels
