#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __x86_64__
#include "Kernels/Microkernels/AmxTiles.h"

#include <array>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lathe::kernels::micro {
namespace {

/// Linux gives a process the registers only if it asks.
bool isSupported() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  unsigned features = 0, unused = 0;
  return kAvx512Vnni.isSupported() &&
         __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) &&
         (features & bit_AMXTILE) && (features & bit_AMXINT8) &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

struct alignas(64) Configuration {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> rowBytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
static_assert(sizeof(Configuration) == 64);

struct Amx {
  /// Another library may have used the registers in between.
  static void begin() {
    static constexpr Configuration kWhole;
    asm volatile("ldtilecfg %0" ::"m"(kWhole) : "memory");
  }
  static void end() { asm volatile("tilerelease" ::: "memory"); }

  template <int Tile>
  static void load(const void *from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(Tile) : "memory");
  }
  template <int Tile>
  static void store(void *to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(Tile) : "memory");
  }
  template <int Sums, int Rows, int Weights>
  static void multiply() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Rows), "i"(Weights));
  }
  static void multiplyByVectors(const PanelProduct &p) { kAvx512Vnni.multiply(p); }
};

} // namespace

constexpr Microkernel kAmx = AmxTiles<Amx>::microkernel("amx", isSupported);

} // namespace lathe::kernels::micro
#endif
