#include "Support/Parallel.h"

#include "llvm/Support/Threading.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace lathe {
namespace {

struct Job {
  int64_t count;
  int64_t grain;
  function_ref<void(int64_t, int64_t)> work;
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;

  void takeRanges() {
    try {
      for (int64_t first = 0; (first = next.fetch_add(grain)) < count;)
        work(first, std::min(count, first + grain));
    } catch (...) {
      next = count;
      if (!failed.test_and_set())
        failure = std::current_exception();
    }
  }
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
    for (; started + 1 < threads; ++started)
      std::thread([this, index = started] { serve(index); }).detach();
    helpers = threads - 1;
    current = &job;
    ++generation;
    generation.notify_all();
    job.takeRanges();
    current = nullptr;
    for (uint32_t left = 0; (left = working) != 0;)
      awaitChange(working, left);
    busy.clear();
    return true;
  }

private:
  void serve(unsigned index) {
    for (uint32_t seen = 0;;) {
      awaitChange(generation, seen);
      seen = generation;
      ++working;
      if (Job *job = current; job && index < helpers)
        job->takeRanges();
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
  static auto *const instance = new Pool;
  return *instance;
}

} // namespace

void setThreadCount(unsigned count) { pool().wanted = count; }

unsigned threadCount() {
  static const unsigned cores = llvm::hardware_concurrency().compute_thread_count();
  const unsigned wanted = pool().wanted;
  return wanted ? wanted : cores;
}

void parallelFor(int64_t count, int64_t grain, function_ref<void(int64_t, int64_t)> work) {
  Job job{count, std::max<int64_t>(grain, 1), work};
  const unsigned threads = threadCount();
  if (count <= job.grain || threads == 1 || !pool().tryRun(job, threads))
    job.takeRanges();
  if (job.failure)
    std::rethrow_exception(job.failure);
}

} // namespace lathe
