#include "Support/Parallel.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Threading.h"

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <pthread.h>
#include <thread>

namespace lathe {
namespace {

constexpr size_t kAlignment = 64;
/// Pages that are never touched cost nothing.
constexpr size_t kStackBytes = 32 << 20;

struct Stack {
  char *const memory =
      static_cast<char *>(operator new(kStackBytes, std::align_val_t(kAlignment), std::nothrow));
  size_t used = memory ? 0 : kStackBytes;
  ~Stack() { operator delete(memory, std::align_val_t(kAlignment)); }
};

Stack &stack() {
  thread_local Stack instance;
  return instance;
}

thread_local unsigned limit = 0;

/// Each thread starts on a share of its own, and then helps with the others. So it tends to read
/// the rows that it wrote in the kernel before, which are in its own cache.
class Job {
public:
  Job(int64_t count, int64_t grain, unsigned threads, function_ref<void(int64_t, int64_t)> work)
      : grain(grain), work(work), shareCount(std::min(threads, kMostShares)) {
    const int64_t ranges = llvm::divideCeilSigned(count, grain);
    auto start = [&](unsigned share) {
      return std::min(count, llvm::divideCeilSigned(ranges * share, shareCount) * grain);
    };
    for (unsigned i = 0; i < shareCount; ++i) {
      shares[i].next.store(start(i), std::memory_order_relaxed);
      shares[i].end = start(i + 1);
    }
  }

  void takeRanges(unsigned thread) try {
    for (unsigned i = 0; i < shareCount; ++i) {
      Share &share = shares[(thread + i) % shareCount];
      for (int64_t first = 0; !failed.test() && (first = share.next.fetch_add(grain)) < share.end;)
        work(first, std::min(share.end, first + grain));
    }
  } catch (...) {
    if (!failed.test_and_set())
      failure = std::current_exception();
  }

  std::exception_ptr failure;

private:
  static constexpr unsigned kMostShares = 16;
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  const int64_t grain;
  const function_ref<void(int64_t, int64_t)> work;
  const unsigned shareCount;
  std::atomic_flag failed;
  std::array<Share, kMostShares> shares;
};

/// Waits until `value` is no longer `old`. A model's kernels follow each other within
/// microseconds, sooner than a sleeping thread wakes, so it first stays awake for a while.
void awaitChange(const std::atomic<uint32_t> &value, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (value == old && std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  value.wait(old);
}

/// Runs one job at a time. It is never destroyed, as its threads outlive main().
class Pool {
public:
  std::atomic<unsigned> wanted = 0;

  /// False if the pool is busy, which is also the case inside a job.
  bool tryRun(Job &job, unsigned threads) {
    if (busy.test_and_set())
      return false;
    grow(threads - 1);
    helpers = threads - 1;
    current = &job;
    ++generation;
    generation.notify_all();
    job.takeRanges(0);
    current = nullptr;
    for (uint32_t left = 0; (left = working) != 0;)
      awaitChange(working, left);
    busy.clear();
    return true;
  }

  /// For a forked child, which has none of them.
  void forgetThreads() {
    started = 0;
    working = 0;
    current = nullptr;
    busy.clear();
  }

private:
  /// A thread that the system refuses is done without.
  void grow(unsigned count) try {
    for (; started < count; ++started)
      std::thread([this, index = started] { serve(index); }).detach();
  } catch (const std::system_error &) {
    return;
  }

  void serve(unsigned index) {
    stack();
    for (uint32_t seen = 0;;) {
      awaitChange(generation, seen);
      seen = generation;
      ++working;
      if (Job *job = current; job && index < helpers)
        job->takeRanges(index + 1);
      --working;
      working.notify_one();
    }
  }

  std::atomic_flag busy;
  unsigned started = 0;
  std::atomic<unsigned> helpers = 0;
  std::atomic<Job *> current = nullptr;
  std::atomic<uint32_t> generation = 0;
  std::atomic<uint32_t> working = 0;
};

Pool &pool() {
  static auto *const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { pool().forgetThreads(); });
    return new Pool;
  }();
  return *instance;
}

} // namespace

void setThreadCount(unsigned count) { pool().wanted = count; }

unsigned threadCount() {
  static const unsigned cores = llvm::hardware_concurrency().compute_thread_count();
  const unsigned wanted = limit ? limit : pool().wanted.load();
  return wanted ? wanted : cores;
}

ThreadLimit::ThreadLimit(unsigned count) : before(limit) {
  if (count)
    limit = std::min(count, kMaxThreads);
}

ThreadLimit::~ThreadLimit() { limit = before; }

Scratch::Scratch(size_t bytes) {
  Stack &own = stack();
  if (bytes >= kStackBytes - own.used) {
    memory = operator new(bytes, std::align_val_t(kAlignment));
    return;
  }
  memory = own.memory + own.used;
  taken = (bytes / kAlignment + 1) * kAlignment;
  own.used += taken;
}

Scratch::~Scratch() {
  if (taken)
    stack().used -= taken;
  else
    operator delete(memory, std::align_val_t(kAlignment));
}

void parallelFor(int64_t count, int64_t grain, function_ref<void(int64_t, int64_t)> work) {
  if (count <= std::max<int64_t>(grain, 1))
    return count > 0 ? work(0, count) : void();
  const unsigned threads = threadCount();
  Job job(count, std::max<int64_t>(grain, 1), threads, work);
  if (threads == 1 || !pool().tryRun(job, threads))
    job.takeRanges(0);
  if (job.failure)
    std::rethrow_exception(job.failure);
}

} // namespace lathe
