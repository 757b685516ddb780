// The kernel's AIO, as libaio uses it, on the pool's files.
#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <csignal>
#include <thread>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

iocb block_for(int command, int file, const void* buffer = nullptr, size_t bytes = 0,
               off_t offset = 0) {
  iocb block{};
  block.aio_data = 77;
  block.aio_key = 1;
  block.aio_lio_opcode = command;
  block.aio_fildes = file;
  block.aio_buf = reinterpret_cast<uint64_t>(buffer);
  block.aio_nbytes = bytes;
  block.aio_offset = offset;
  return block;
}

class AioQueue {
 public:
  explicit AioQueue(int depth = 16) { syscall(SYS_io_setup, depth, &context_); }
  AioQueue(const AioQueue&) = delete;
  ~AioQueue() { syscall(SYS_io_destroy, context_); }
  explicit operator bool() const { return context_ != 0; }

  long submit(std::vector<iocb*> blocks) const {
    return syscall(SYS_io_submit, context_, blocks.size(), blocks.data());
  }

  [[nodiscard]] std::vector<io_event> reap(long least, long most) const {
    std::vector<io_event> events(most);
    const long count = syscall(SYS_io_getevents, context_, least, most, events.data(), nullptr);
    require(count >= 0, "io_getevents");
    events.resize(count);
    return events;
  }

  // As a program that reads the ring itself does.
  [[nodiscard]] bool allows_reading_ring() const { return word(kIncompatibleFeatures) == 0; }
  [[nodiscard]] io_event take_from_ring() const {
    require(word(kHead) != word(kTail), "finding an event");
    const io_event event = reinterpret_cast<io_event*>(context_)[1 + word(kHead)];
    word(kHead) = (word(kHead) + 1) % word(kSize);
    return event;
  }

  // What comes of one request.
  std::string run(iocb block) const {
    if (submit({&block}) != 1) return "refused with " + error_name(errno);
    const io_event event = reap(1, 1).at(0);
    EXPECT_EQ(event.obj, reinterpret_cast<uint64_t>(&block));
    EXPECT_EQ(event.data, block.aio_data);
    EXPECT_EQ(block.aio_key + event.res2, 0U);
    return event.res < 0 ? error_name(static_cast<int>(-event.res)) : std::to_string(event.res);
  }

 private:
  enum Word { kSize = 1, kHead, kTail, kIncompatibleFeatures = 6 };
  [[nodiscard]] volatile uint32_t& word(Word which) const {
    return reinterpret_cast<uint32_t*>(context_)[which];
  }

  aio_context_t context_ = 0;
};

#define NEED_AIO(queue) \
  if (!(queue)) GTEST_SKIP() << "io_setup: " << error_name(errno)

// The same requests, in the pool or on the host.
std::vector<std::string> answers_about_aio(const AioQueue& queue, const std::string& directory) {
  const std::string path = directory + "/f";
  const int file = create(path, "0123456789");
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 8 * kKiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* const bad = pages + 4 * kKiB;
  require(mprotect(bad, 4 * kKiB, PROT_NONE) == 0, "mprotect");
  const std::array<iovec, 2> parts{{{pages, 3}, {pages + 5, 4}}};
  const int counter = eventfd(0, EFD_NONBLOCK);
  const std::array files{file,
                         open(path.c_str(), O_RDONLY),
                         open(path.c_str(), O_WRONLY | O_APPEND),
                         open(path.c_str(), O_PATH),
                         open(directory.c_str(), O_RDONLY),
                         dup(file)};
  const int closed = files.back();
  close(closed);

  std::vector<std::string> answers;
  const auto note = [&](const iocb& block) {
    eventfd_t notices = 0;
    answers.push_back(std::to_string(answers.size()) + ": " + queue.run(block));
    eventfd_read(counter, &notices);
    answers.back() += ", " + std::to_string(notices) + " " + contents_of(path) + " " +
                      std::string(pages, 12) + std::to_string(lseek(file, 0, SEEK_CUR));
  };
  const auto mask = [](long events) { return reinterpret_cast<void*>(events); };
  for (const int each : files) {
    for (const off_t offset : {off_t{2}, off_t{8}, off_t{40}, off_t{-1}, INT64_MAX}) {
      note(block_for(IOCB_CMD_PREAD, each, pages, 5, offset));
      note(block_for(IOCB_CMD_PWRITEV, each, parts.data(), parts.size(), offset));
      note(block_for(IOCB_CMD_PREADV, each, parts.data(), parts.size(), offset));
      note(block_for(IOCB_CMD_PWRITE, each, "abc", 3, offset));
    }
    for (const int command : {IOCB_CMD_FSYNC, IOCB_CMD_FDSYNC, IOCB_CMD_POLL, IOCB_CMD_NOOP}) {
      note(block_for(command, each));
      note(block_for(command, each, mask(POLLIN | POLLOUT | POLLPRI)));
      note(block_for(command, each, mask(POLLIN), 1));
    }
  }
  for (const int command : {IOCB_CMD_PREAD, IOCB_CMD_PWRITE, IOCB_CMD_PREADV, IOCB_CMD_PWRITEV}) {
    for (const void* buffer : {static_cast<void*>(bad), mask(0), mask(-1)}) {
      note(block_for(command, file, buffer, 2));
    }
    note(block_for(command, file, pages, 0));
    note(block_for(command, file, pages, SIZE_MAX));
  }
  note(block_for(IOCB_CMD_PREADV, file, pages, IOV_MAX + 1));
  for (const int flags : {RWF_APPEND, RWF_DSYNC, 1 << 30}) {
    for (const int command : {IOCB_CMD_PREAD, IOCB_CMD_PWRITE}) {
      iocb block = block_for(command, file, pages, 2);
      block.aio_rw_flags = flags;
      note(block);
    }
  }
  for (const int notified : {counter, file, files[3], closed, STDERR_FILENO, -1}) {
    iocb block = block_for(IOCB_CMD_PWRITE, file, "e", 1, notified == counter ? 0 : 1);
    block.aio_flags = IOCB_FLAG_RESFD;
    block.aio_resfd = notified;
    note(block);
  }
  iocb reserved = block_for(IOCB_CMD_PWRITE, file, "r", 1);
  reserved.aio_reserved2 = 1;
  note(reserved);
  return answers;
}

PRELOADED_TEST(KernelAio, RequestsGetTheAnswersOfTmpfs) {
  const AioQueue queue;
  NEED_AIO(queue);
  const std::vector<std::string> expected = answers_about_aio(queue, on_host(""));
  const std::vector<std::string> answers = answers_about_aio(queue, in_pool());
  for (size_t index = 0; index < expected.size(); ++index) {
    ASSERT_EQ(answers.at(index), expected[index]);
  }
}

PRELOADED_TEST(KernelAio, OneListMixesPoolAndHostUpToItsFirstFault) {
  const AioQueue queue;
  NEED_AIO(queue);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  constexpr long kReadable = POLLIN | POLLRDNORM;
  iocb waiting = block_for(IOCB_CMD_POLL, ends[0], reinterpret_cast<void*>(kReadable));
  iocb to_host = block_for(IOCB_CMD_PWRITE, create(on_host("h"), "", O_APPEND), "host", 4);
  iocb to_pool = block_for(IOCB_CMD_PWRITE, create("f", "", O_APPEND), "pool!", 5);
  auto* const bad = reinterpret_cast<iocb*>(8 * kKiB);
  EXPECT_EQ(queue.submit({&waiting, &to_pool, &to_host, &to_pool, bad, &to_pool}), 4);
  EXPECT_ERRNO(queue.submit({bad, &to_pool}), EFAULT);
  put(ends[1], "x");
  std::vector<std::pair<iocb*, long>> seen;
  for (const io_event& event : queue.reap(4, 9)) {
    seen.emplace_back(reinterpret_cast<iocb*>(event.obj), event.res);
  }
  EXPECT_EQ(seen,
            (decltype(seen){{&to_pool, 5}, {&to_host, 4}, {&to_pool, 5}, {&waiting, kReadable}}));
  EXPECT_EQ(contents_of(on_host("h")) + contents_of("f"), "hostpool!pool!");
}

PRELOADED_TEST(KernelAio, ARequestThatIsNotTakenHasNoEffect) {
  const AioQueue queue(1);
  NEED_AIO(queue);
  iocb block = block_for(IOCB_CMD_PWRITE, create("f", "", O_APPEND), "x", 1);
  const iocb* const list = &block;
  EXPECT_ERRNO(syscall(SYS_io_submit, 4 * kKiB, 1, &list), EINVAL);
  long taken = 0;
  while (queue.submit({&block}) == 1) ++taken;
  EXPECT_EQ(error_name(errno), "EAGAIN");
  EXPECT_EQ(std::ssize(contents_of("f")), taken);
  EXPECT_EQ(std::ssize(queue.reap(taken, taken + 1)), taken);
}

PRELOADED_TEST(KernelAio, AProgramMayReadTheRingItself) {
  const AioQueue queue(4);
  NEED_AIO(queue);
  const int file = create("f");
  for (int round = 0; round < 1000; ++round) {
    iocb first = block_for(IOCB_CMD_PWRITE, file, "abcdefg", round % 7);
    iocb second = block_for(IOCB_CMD_FSYNC, file);
    ASSERT_EQ(queue.submit({&first, &second}), 2);
    ASSERT_TRUE(queue.allows_reading_ring());
    for (const iocb* block : {&first, &second}) {
      const io_event event = queue.take_from_ring();
      ASSERT_EQ(event.obj, reinterpret_cast<uint64_t>(block));
      ASSERT_EQ(event.res, static_cast<long>(block->aio_nbytes));
    }
  }
}

PRELOADED_TEST(KernelAio, OtherThreadsReapEachEventOnceItsDataIsThere) {
  constexpr int kRequests = 20'000;
  const AioQueue queue(64);
  NEED_AIO(queue);
  const std::string data = pattern(1, kRequests + 100);
  const int file = create("f", data);
  std::vector<iocb> blocks(kRequests);
  std::vector<std::string> buffers(kRequests);
  const auto reap = [&] {
    for (int left = kRequests / 2; left > 0;) {
      for (const io_event& event : queue.reap(1, std::min(left, 5))) {
        const size_t index = event.data;
        ASSERT_EQ(event.obj, reinterpret_cast<uint64_t>(&blocks.at(index)));
        ASSERT_EQ(event.res, std::ssize(buffers[index]));
        ASSERT_EQ(buffers[index], data.substr(index, event.res));
        --left;
      }
    }
  };
  const auto submit = [&](int first) {
    for (int index = first; index < kRequests; index += 2) {
      buffers[index].resize(index % 100);
      blocks[index] = block_for(IOCB_CMD_PREAD, file, buffers[index].data(), index % 100, index);
      blocks[index].aio_data = index;
      while (queue.submit({&blocks[index]}) != 1 && !testing::Test::HasFailure()) sched_yield();
    }
  };
  {
    const std::array threads{std::jthread(reap), std::jthread(reap), std::jthread(submit, 0)};
    submit(1);
  }
  EXPECT_FALSE(queue.allows_reading_ring());
}

PRELOADED_TEST(KernelAio, AWriteObeysTheSizeLimit) {
  const AioQueue queue;
  NEED_AIO(queue);
  const int file = create("f");
  signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{kMiB, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  EXPECT_EQ(queue.run(block_for(IOCB_CMD_PWRITE, file, "abc", 3, kMiB - 2)), "2");
  EXPECT_EQ(queue.run(block_for(IOCB_CMD_PWRITE, file, "abc", 3, kMiB)), "EFBIG");
}

}  // namespace
}  // namespace arckfs_test
