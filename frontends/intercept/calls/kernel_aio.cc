// io_submit(). As on tmpfs, a request on a file of the pool is served before the call returns.
#include <poll.h>

#include <climits>

#include "frontends/intercept/calls/completions.h"
#include "frontends/intercept/calls/io_buffers.h"
#include "frontends/intercept/calls/size_limit.h"
#include "frontends/intercept/dispatch/mapped_buffers.h"
#include "frontends/intercept/dispatch/real_descriptors.h"

namespace arckfs_internal::preload {
namespace {

// A copy of one of the program's requests.
class AioRequest {
 public:
  explicit AioRequest(const iocb& given)
      : block_(given), whole_{from_word<void*>(to_word(given.aio_buf)), given.aio_nbytes} {}

  [[nodiscard]] const iocb& block() const { return block_; }
  [[nodiscard]] int descriptor() const { return static_cast<int>(block_.aio_fildes); }

  // Not inside a Section.
  void show() const {
    if (moves_data()) show_buffers({SYS_readv, {descriptor(), to_word(parts()), count()}});
  }

  // The faults that io_submit() itself reports. Any others are given in the event.
  [[nodiscard]] long check(arckfs_file* file) const {
    if (moves_data()) return check_transfer(file);
    const bool has_extras = (block_.aio_offset | block_.aio_nbytes | block_.aio_rw_flags) != 0;
    if (is(IOCB_CMD_POLL)) {
      // A file will never have any other event, and Linux refuses to wait for one.
      return has_extras || block_.aio_buf > UINT16_MAX || ready_events() == 0 ? -EINVAL : 0;
    }
    const bool syncs = is(IOCB_CMD_FSYNC) || is(IOCB_CMD_FDSYNC);
    return syncs && !has_extras && block_.aio_buf == 0 ? 0 : -EINVAL;
  }

  [[nodiscard]] long serve(const FileRef& open) const {
    arckfs_file* const file = open.get();
    if (!moves_data()) return is(IOCB_CMD_POLL) ? ready_events() : arckfs_fsync(file);
    const UsableBuffers buffers(writes() ? Direction::kWrite : Direction::kRead, file, parts(),
                                count(), block_.aio_offset);
    if (!writes()) {
      return arckfs_preadv(file, buffers.parts(), buffers.count(), block_.aio_offset, flags());
    }
    if (has_size_limit()) read_size_limit();
    const long written = libfs::write_up_to(file, buffers.parts(), buffers.count(),
                                            block_.aio_offset, flags(), size_limit);
    // The file may have moved to the mount since the request was taken.
    if (written == libfs::kMovedToMount && make_real(descriptor(), open) == 0) {
      return kernel(SYS_pwritev2, descriptor(), parts(), count(), block_.aio_offset, 0, flags());
    }
    return written == libfs::kPastLimit ? exceed_size_limit() : written;
  }

 private:
  [[nodiscard]] bool is(int command) const { return block_.aio_lio_opcode == command; }
  [[nodiscard]] bool has_vector() const { return is(IOCB_CMD_PREADV) || is(IOCB_CMD_PWRITEV); }
  [[nodiscard]] bool writes() const { return is(IOCB_CMD_PWRITE) || is(IOCB_CMD_PWRITEV); }
  [[nodiscard]] bool moves_data() const { return writes() || has_vector() || is(IOCB_CMD_PREAD); }
  [[nodiscard]] int flags() const { return block_.aio_rw_flags; }
  [[nodiscard]] const iovec* parts() const {
    return has_vector() ? static_cast<const iovec*>(whole_.iov_base) : &whole_;
  }
  [[nodiscard]] int count() const {
    return has_vector() ? static_cast<int>(std::min<unsigned>(block_.aio_nbytes, IOV_MAX + 1)) : 1;
  }
  [[nodiscard]] long ready_events() const {
    return static_cast<long>(block_.aio_buf & (POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM));
  }

  [[nodiscard]] long check_transfer(arckfs_file* file) const {
    const int status = arckfs_get_flags(file);
    const int access = status & O_ACCMODE;
    if (access != O_RDWR && access != (writes() ? O_WRONLY : O_RDONLY)) return -EBADF;
    // libarckfs checks the file's type and the flags even for a byte that cannot be moved.
    char byte = 0;
    const iovec one{&byte, 1};
    long trial = 0;
    if (!writes()) {
      if (arckfs_preadv(file, &one, 1, INT64_MAX - 1, 0) == -EISDIR) return -EINVAL;
      if (flags() != 0) trial = arckfs_preadv(file, &one, 1, INT64_MAX - 1, flags());
    } else if (flags() != 0) {
      trial = libfs::write_up_to(file, &one, 1, 0, flags(), 0);
    }
    if (trial == -EOPNOTSUPP || trial == -EINVAL) return trial;
    if (count() > IOV_MAX) return -EINVAL;
    if (!readable(parts(), count() * sizeof(iovec))) return -EFAULT;
    size_t bytes = 0;
    for (const iovec& part : std::span(parts(), count())) {
      if (part.iov_len > SSIZE_MAX) return -EINVAL;
      if (to_word(part.iov_base) < 0) return -EFAULT;  // It is the kernel's.
      bytes = std::min<size_t>(bytes + part.iov_len, INT_MAX);
    }
    return block_.aio_offset < 0 || bytes > static_cast<size_t>(INT64_MAX - block_.aio_offset)
               ? -EINVAL
               : 0;
  }

  const iocb block_;
  const iovec whole_;
};

// Returns 0 if the request's `aio_resfd` is an eventfd. The kernel looks at that before it finds
// that this request's vector is missing, and so posts nothing.
long check_eventfd(aio_context_t context, const iocb& request) {
  const auto descriptor = static_cast<int>(request.aio_resfd);
  if (descriptors().claims(descriptor)) {
    const FileRef file = descriptors().get(descriptor);
    return file && !is_path_only(file) ? -EINVAL : -EBADF;
  }
  iocb trial{};
  trial.aio_lio_opcode = IOCB_CMD_PREADV;
  trial.aio_fildes = request.aio_fildes;
  trial.aio_nbytes = 1;
  trial.aio_flags = IOCB_FLAG_RESFD;
  trial.aio_resfd = request.aio_resfd;
  const iocb* const list = &trial;
  const long result = kernel(SYS_io_submit, context, 1, &list);
  return result == -EFAULT ? 0 : result;
}

// Returns 1, a negative errno, or kPass if the kernel has the descriptor's file.
long submit_to_pool(aio_context_t context, iocb* address) {
  const AioRequest request(*address);
  const iocb& block = request.block();
  if (block.aio_reserved2 != 0 || block.aio_nbytes > SSIZE_MAX) return -EINVAL;
  request.show();
  return on_open_descriptor(request.descriptor(), [&](FileRef& file) -> long {
    const auto leave_to_kernel = [&]() -> long {
      const int error = make_real(request.descriptor(), file);
      return error == 0 ? kPass : error;
    };
    if (libfs::has_moved(file.get())) return leave_to_kernel();
    const bool notifies = (block.aio_flags & IOCB_FLAG_RESFD) != 0;
    Completion completion(context);
    long error = notifies ? check_eventfd(context, block) : 0;
    if (error == 0) error = copy_out(&address->aio_key, 0U);
    if (error == 0) error = request.check(file.get());
    if (error == 0) error = completion.start(block, address);
    if (error != 0) return libfs::has_moved(file.get()) ? leave_to_kernel() : error;
    // From here on the program may reuse its request, so only the copy is looked at.
    completion.finish(request.serve(file));
    constexpr uint64_t kOne = 1;
    if (notifies) kernel(SYS_write, block.aio_resfd, &kOne, sizeof(kOne));
    return 1;
  });
}

// How many requests at the start of the list are for the kernel. One that cannot be read is, and
// then so are all that follow.
long count_host_requests(iocb* const* list, long count) {
  for (long index = 0;
       index < count && readable(list + index, sizeof(void*)) && readable(list[index]); ++index) {
    if (descriptors().claims(static_cast<int>(list[index]->aio_fildes))) return index;
  }
  return count;
}

// As in the kernel, requests are submitted in order, up to the first that fails.
long submit_requests(Call& call) {
  iocb* const* const list = call[2];
  const long count = call[1];
  if (descriptors().end() == 0 || count_host_requests(list, count) == count) return kPass;
  long done = 0;
  while (done < count) {
    const long for_host = count_host_requests(list + done, count - done);
    const long wanted = std::max(for_host, 1L);
    long result = for_host == 0 ? submit_to_pool(call[0], list[done]) : kPass;
    if (result == kPass) {
      result = wait_in_kernel({SYS_io_submit, {call.arguments[0], wanted, to_word(list + done)}});
    }
    if (result < 0) return done > 0 ? done : result;
    done += result;
    if (result < wanted) break;
  }
  return done;
}

ROUTES kKernelAioRoutes = std::to_array<Route>({{SYS_io_submit, submit_requests}});

}  // namespace

}  // namespace arckfs_internal::preload
