#include "Support/Child.h"

#include "Support/Interrupt.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace lathe {
namespace {

using llvm::sys::RetryAfterSignal;

constexpr size_t kLogBytes = 1 << 16;

/// In shared memory, since a host that ignores SIGCHLD gets no exit status.
struct Ending {
  bool isFinished;
  std::array<char, 1024> error;
};

void require(bool succeeded) {
  LATHE_REQUIRE(succeeded, "cannot start a child process: ", llvm::sys::StrError());
}

struct Pipe {
  Pipe() {
    require(pipe2(ends.data(), O_CLOEXEC) == 0);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
  }
  Pipe(const Pipe &) = delete;
  ~Pipe() {
    for (const int end : ends)
      close(end);
  }

  /// Appends what is there. False once no writer is left.
  bool drainInto(std::string &text) const {
    std::array<char, 1 << 16> block{};
    const ssize_t count = RetryAfterSignal(-1, ::read, ends[0], block.data(), block.size());
    text.append(block.data(), std::max<ssize_t>(count, 0));
    return count != 0;
  }

  std::array<int, 2> ends{};
};

[[noreturn]] void beChild(function_ref<void(Send)> work, int results, int log, Ending &ending) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit noCore{};
  setrlimit(RLIMIT_CORE, &noCore);
  for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL})
    (void)std::signal(number, SIG_DFL);
  // The host may have closed its standard streams, and a pipe taken their place.
  results = fcntl(results, F_DUPFD, STDERR_FILENO + 1);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  try {
    work([&](StringRef bytes) {
      while (!bytes.empty()) {
        const ssize_t count = RetryAfterSignal(-1, ::write, results, bytes.data(), bytes.size());
        LATHE_REQUIRE(count > 0, "cannot send its results");
        bytes = bytes.drop_front(count);
      }
    });
    ending.isFinished = true;
  } catch (const std::exception &error) {
    std::strncpy(ending.error.data(), error.what(), ending.error.size() - 1);
  }
  _exit(0);
}

} // namespace

ChildResult runInChild(function_ref<void(Send)> work, std::chrono::seconds limit) {
  Pipe results;
  Pipe log;
  void *shared =
      mmap(nullptr, sizeof(Ending), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(shared != MAP_FAILED);
  const llvm::scope_exit unmap([&] { munmap(shared, sizeof(Ending)); });
  Ending &ending = *static_cast<Ending *>(shared);
  const pid_t child = fork();
  require(child >= 0);
  if (child == 0)
    beChild(work, results.ends[1], log.ends[1], ending);
  close(std::exchange(results.ends[1], -1));
  close(std::exchange(log.ends[1], -1));

  bool isRunning = true;
  int status = 0;
  const llvm::scope_exit reap([&] {
    if (isRunning && kill(child, SIGKILL) == 0)
      RetryAfterSignal(-1, ::waitpid, child, nullptr, 0);
  });
  ChildResult result;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  // Another thread's child may hold the pipes open too, so their end is not waited for.
  for (bool isOpen = true; isOpen;) {
    pollInterrupt();
    if (std::chrono::steady_clock::now() > deadline) {
      result.failure = cat("it did not end within ", limit.count(), " s");
      return result;
    }
    std::array<pollfd, 2> waiting{{{results.ends[0], POLLIN}, {log.ends[0], POLLIN}}};
    if (poll(waiting.data(), waiting.size(), isRunning ? 50 : 0) == 0) {
      isOpen = std::exchange(isRunning, isRunning && waitpid(child, &status, WNOHANG) == 0);
      continue;
    }
    const bool logIsOpen = log.drainInto(result.log);
    isOpen = results.drainInto(result.sent) || logIsOpen;
    if (result.log.size() > 2 * kLogBytes)
      result.log.erase(0, kLogBytes);
  }
  if (std::exchange(isRunning, false))
    RetryAfterSignal(-1, ::waitpid, child, &status, 0);
  if (ending.error[0] != 0)
    result.failure = ending.error.data();
  else if (!ending.isFinished)
    result.failure =
        WIFSIGNALED(status) ? cat("it crashed (", strsignal(WTERMSIG(status)), ")") : "it crashed";
  return result;
}

} // namespace lathe
