// POSIX AIO works on the pool's files. io_uring fails, and loses nothing.
#include <aio.h>
#include <dlfcn.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

aiocb aio_request(int file, int operation, std::string& bytes, off_t offset) {
  aiocb request{};
  request.aio_fildes = file;
  request.aio_lio_opcode = operation;
  request.aio_buf = bytes.data();
  request.aio_nbytes = bytes.size();
  request.aio_offset = offset;
  request.aio_sigevent.sigev_notify = SIGEV_NONE;
  return request;
}

ssize_t aio_result(aiocb& request) {
  const aiocb* one = &request;
  while (aio_error(&request) == EINPROGRESS) aio_suspend(&one, 1, nullptr);
  return aio_return(&request);
}

// libc does the work in threads with the smallest of stacks, which must have room for a hand-off.
PRELOADED_TEST(AsyncIo, PosixAioReadsWritesAndSyncs) {
  const int file = create("f");
  std::string expected;
  for (int round = 0; round < 8; ++round) {
    std::string first = pattern(round, (3 << (2 * round + 5)) + 1);
    std::string second = pattern(round + 10, 5000);
    const off_t start = std::ssize(expected);
    expected += first + second + "by another\n";
    std::array writes{aio_request(file, LIO_WRITE, first, start),
                      aio_request(file, LIO_WRITE, second, start + std::ssize(first))};
    const std::array list{&writes[0], &writes[1]};
    EXPECT_WORKS(lio_listio(LIO_WAIT, list.data(), list.size(), nullptr));
    EXPECT_EQ(aio_result(writes[0]) + aio_result(writes[1]), std::ssize(first + second));
    EXPECT_WORKS(aio_fsync(O_SYNC, &writes[0]));
    EXPECT_EQ(aio_result(writes[0]), 0);
    output_of("echo by another >>f");

    std::string all(expected.size(), '\0');
    aiocb reading = aio_request(file, LIO_READ, all, 0);
    EXPECT_WORKS(aio_read(&reading));
    EXPECT_EQ(aio_result(reading), std::ssize(all));
    EXPECT_TRUE(all == expected);
  }
  std::string too_much(100 * kMiB, 'x');
  aiocb writing = aio_request(file, LIO_WRITE, too_much, 0);
  EXPECT_WORKS(aio_write(&writing));
  EXPECT_EQ(aio_result(writing), -1);
  EXPECT_EQ(error_name(aio_error(&writing)), "ENOSPC");
}

// Runs one request at a time.
class Ring {
 public:
  Ring() : ring_(static_cast<int>(syscall(SYS_io_uring_setup, 1, &layout_))) {
    if (ring_ < 0) return;
    const auto map = [&](off_t what) {
      return mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring_, what);
    };
    queues_ = static_cast<char*>(map(IORING_OFF_SQ_RING));
    request_ = static_cast<io_uring_sqe*>(map(IORING_OFF_SQES));
    require(queues_ != MAP_FAILED && request_ != MAP_FAILED, "mapping the ring");
  }
  explicit operator bool() const { return ring_ >= 0; }

  int run(uint8_t operation, int file, void* address, uint32_t length) {
    *request_ = {};
    request_->opcode = operation;
    request_->fd = file;
    request_->addr = reinterpret_cast<uint64_t>(address);
    request_->len = length;
    ++word(layout_.sq_off.tail);
    require(syscall(SYS_io_uring_enter, ring_, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0) == 1,
            "io_uring_enter");
    const auto* results = reinterpret_cast<io_uring_cqe*>(queues_ + layout_.cq_off.cqes);
    return results[word(layout_.cq_off.head)++ % layout_.cq_entries].res;
  }

 private:
  std::atomic_ref<uint32_t> word(uint32_t offset) {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(queues_ + offset));
  }

  io_uring_params layout_{};
  int ring_;
  char* queues_ = nullptr;
  io_uring_sqe* request_ = nullptr;
};

PRELOADED_TEST(AsyncIo, IoUringIsAbsent) {
  io_uring_params parameters{};
  EXPECT_ERRNO(syscall(SYS_io_uring_setup, 1, &parameters), ENOSYS);
}

// liburing makes the call inline. The function is found as it would be for a linked program.
void expect_liburing_to_give(int error) {
  if (dlopen("liburing.so.2", RTLD_NOW) == nullptr) GTEST_SKIP() << "liburing is not installed";
  const auto start = reinterpret_cast<int (*)(unsigned, void*, unsigned)>(
      dlsym(RTLD_DEFAULT, "io_uring_queue_init"));
  ASSERT_NE(start, nullptr);
  std::array<uint64_t, 512> ring{};
  EXPECT_EQ(error_name(-start(1, ring.data(), 0)), error_name(error));
}

PRELOADED_TEST(AsyncIo, LiburingFindsNoIoUring) { expect_liburing_to_give(ENOSYS); }

void use_liburing_here_and_after_exec() {
  if (!Ring()) GTEST_SKIP() << "io_uring_setup: " << error_name(errno);
  expect_liburing_to_give(0);
  EXPECT_EQ(output_of("env -i printenv ARCKFS_IO_URING"), "1\n");
}

TEST(AsyncIo, IoUringIsLetThroughOnRequest) {
  preloaded(use_liburing_here_and_after_exec, {"--io-uring"});
}

void use_ring_on_pool_descriptor() {
  Ring ring;
  if (!ring) GTEST_SKIP() << "io_uring_setup: " << error_name(errno);
  std::string bytes = "lost";
  ASSERT_EQ(ring.run(IORING_OP_WRITE, create(on_host("h")), bytes.data(), 4), 4);
  const int file = create("f", "kept");
  EXPECT_EQ(error_name(-ring.run(IORING_OP_WRITE, file, bytes.data(), 4)), "ENOTCONN");
  EXPECT_LT(ring.run(IORING_OP_READ, file, bytes.data(), 4), 0);
  EXPECT_LT(ring.run(IORING_OP_FSYNC, file, nullptr, 0), 0);
  EXPECT_LT(ring.run(IORING_OP_FALLOCATE, file, bytes.data(), 0), 0);
  std::string name = "f";
  for (const int directory : {AT_FDCWD, open(".", O_RDONLY)}) {
    EXPECT_LT(ring.run(IORING_OP_OPENAT, directory, name.data(), 0), 0);
  }
  EXPECT_EQ(contents_of("f"), "kept");
}

TEST(AsyncIo, IoUringFailsOnAPoolDescriptor) {
  preloaded(use_ring_on_pool_descriptor, {"--io-uring"});
}

}  // namespace
}  // namespace arckfs_test
