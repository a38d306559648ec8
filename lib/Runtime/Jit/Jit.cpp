#include "Runtime/Jit/Jit.h"

#include "Kernels/Vector/Vector.h"
#include "Runtime/Jit/Module.h"
#include "Support/Fork.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Memory.h"
#include "llvm/Support/SHA256.h"
#include "llvm/TargetParser/Host.h"

#include <dlfcn.h>
#include <mutex>

namespace lathe::jit {
namespace {

std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back(cat(feature.getValue() ? "+" : "-", feature.getKey()));
  llvm::sort(features);
  return llvm::join(features, ",");
}

/// The code stays for the life of the process.
kernels::ClusterRun makeExecutable(const Code &code) {
  using llvm::sys::Memory;
  std::error_code error;
  const llvm::sys::MemoryBlock block = Memory::allocateMappedMemory(
      code.bytes.size(), nullptr, Memory::MF_READ | Memory::MF_WRITE, error);
  if (error)
    return nullptr;
  auto *const start = static_cast<char *>(block.base());
  llvm::copy(code.bytes, start);
  if (Memory::protectMappedMemory(block, Memory::MF_READ | Memory::MF_EXEC))
    return nullptr;
  return reinterpret_cast<kernels::ClusterRun>(start + code.entry);
}

class Jit {
public:
  kernels::ClusterRun get(const std::string &source) {
    const std::string key =
        llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(
                        cat(LATHE_JIT_VERSION, "\n", cpu, "\n", features, "\n", source))),
                    true);
    const std::lock_guard guard(lock);
    const auto [entry, isNew] = loaded.try_emplace(key, nullptr);
    if (!isNew)
      return entry->second;
    std::optional<Code> code = readCache(key);
    if (code) {
      ++counts.cached;
    } else if ((code = compile(source))) {
      ++counts.compiled;
      writeCache(key, *code);
    }
    return entry->second = code ? makeExecutable(*code) : nullptr;
  }

  std::mutex lock;
  Counts counts;

private:
  std::optional<Code> compile(const std::string &source) const {
    // It is found through the run path of the program or library that this is linked into.
    static void *const module = dlopen("liblathe-jit.so", RTLD_NOW | RTLD_LOCAL);
    void *const function = module ? dlsym(module, "lathe_jit_compile_v1") : nullptr;
    std::optional<Code> code;
    const auto take = [](void *context, const char *bytes, size_t size, uint32_t entry) {
      *static_cast<std::optional<Code> *>(context) = {{bytes, size}, entry};
    };
    if (function)
      reinterpret_cast<decltype(&lathe_jit_compile_v1)>(function)(source.c_str(), cpu.c_str(),
                                                                  features.c_str(), take, &code);
    return code;
  }

  const std::string cpu = llvm::sys::getHostCPUName().str();
  const std::string features = hostFeatures();
  llvm::StringMap<kernels::ClusterRun> loaded;
};

Jit &instance() {
  static auto *const jit = [] {
    auto *made = new Jit;
    holdAcrossForks(made->lock);
    return made;
  }();
  return *jit;
}

} // namespace

kernels::ClusterRun compile(const kernels::Cluster &cluster) {
  if (!LATHE_JIT)
    return nullptr;
  // Four registers a value, since one is a long chain of dependent steps.
  return instance().get(sourceOf(cluster, 4 * kernels::vector::lanes()));
}

Counts counts() {
  const std::lock_guard guard(instance().lock);
  return instance().counts;
}

} // namespace lathe::jit
