// The client's end of the kernel controller. The client is a mapping of the pool's node. Requests
// need a descriptor, but any will do, so the program may close the one that is kept here.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "controller/abi/ioctl.h"
#include "controller/rendezvous/node.h"
#include "corestate/base/futex.h"
#include "libfs/base/no_cancel.h"
#include "libfs/base/spare_descriptors.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {
namespace {

// Shells take numbers up to 255, and a much higher one would make the kernel's table grow.
constexpr rlim_t kDescriptorFloor = 400;
// The dead keep their numbers until the module has reaped them.
constexpr int64_t kBurialPollNs = 5'000'000;
constexpr int kBurialPolls = 200;

// The kept descriptor outlasts a chroot, and the path outlasts the descriptor.
class PoolNode {
 public:
  explicit PoolNode(std::string path) : path_(std::move(path)) {}
  PoolNode(const PoolNode&) = delete;
  ~PoolNode() {
    const NoCancel no_cancel;
    if (still_kept()) close(kept_);
  }

  Status open() {
    const Descriptor low = reopen();
    rlimit limit{};
    if (!low.valid() || fstat(low.get(), &identity_) != 0 ||
        getrlimit(RLIMIT_NOFILE, &limit) != 0) {
      return errno == ENOENT ? not_served() : system_failure("cannot open " + path_);
    }
    kept_ = fcntl(low.get(), F_DUPFD_CLOEXEC, std::min(kDescriptorFloor, limit.rlim_cur - 1));
    return kOk;
  }

  int descriptor() const { return kept_; }
  bool can_reopen() const { return reopen().valid() || errno == EMFILE; }

  // Returns a negative errno on failure. No other driver knows these commands.
  int call(unsigned long command, const void* argument) const {
    const int result = ioctl(kept_, command, argument);
    if (result >= 0) [[likely]] {
      return result;
    }
    const int error = errno;
    if (still_kept()) return -error;
    const NoCancel no_cancel;
    const Descriptor fresh = reopen();
    const int again = fresh.valid() ? ioctl(fresh.get(), command, argument) : -1;
    return again >= 0 ? again : -errno;
  }

  // The pool may have been stopped and started since the node was first opened.
  Result<Descriptor> describe(arckfs_description& out) const {
    Descriptor node(still_kept() ? fcntl(kept_, F_DUPFD_CLOEXEC, 0) : -1);
    if (node.valid() && ioctl(node.get(), ARCKFS_IOC_DESCRIBE, &out) == 0) return node;
    node = reopen();
    if (node.valid() && ioctl(node.get(), ARCKFS_IOC_DESCRIBE, &out) == 0) return node;
    if (errno == ENOENT || errno == ENODEV) return not_served();
    if (errno == ENOTTY) return Failure{EPROTO, controller::kOtherModule};
    return system_failure("cannot use " + path_);
  }

 private:
  static Failure not_served() { return {ENOENT, "the pool's verifier has not been started"}; }

  Descriptor reopen() const { return Descriptor(::open(path_.c_str(), O_RDWR | O_CLOEXEC)); }

  bool still_kept() const {
    struct stat info {};
    return kept_ >= 0 && fstat(kept_, &info) == 0 && info.st_dev == identity_.st_dev &&
           info.st_ino == identity_.st_ino;
  }

  const std::string path_;
  int kept_ = -1;
  struct stat identity_ {};
};

class KernelChannel : public Channel {
 public:
  KernelChannel(std::shared_ptr<const PoolNode> node, Mapping view, const arckfs_description& pool)
      : node_(std::move(node)),
        view_(std::move(view)),
        facts_{"kernel",
               page(ARCKFS_VIEW_POOL),
               pool.superblock,
               static_cast<Persistence>(pool.persistence),
               pool.emulated != 0,
               reinterpret_cast<arckfs_control*>(page(ARCKFS_VIEW_CONTROL)),
               page(ARCKFS_VIEW_SHARES),
               kPageBytes,
               std::to_array(pool.nodes)} {}

  const Facts& facts() const override { return facts_; }

  uint32_t daemon_pid() const override {
    const NoCancel no_cancel;
    const auto pool = std::make_unique<arckfs_description>();
    return node_->describe(*pool).ok() ? pool->verifier_pid : 0;
  }

  bool prepare(uint32_t) override { return true; }
  bool introduce(const arckfs_credentials&) override { return true; }

  // The module shows each client its own group's, always at the same place.
  arckfs_group* group(uint32_t) override {
    return reinterpret_cast<arckfs_group*>(page(ARCKFS_VIEW_GROUP));
  }

  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) override {
    const arckfs_asking asking{address(view_.base()), worker, address(&request), address(&reply)};
    if (const int error = node_->call(ARCKFS_IOC_ASK, &asking)) {
      reply = {};
      reply.result = error == -ENOMEM ? error : -EIO;
    }
  }

  void nudge(arckfs_nudge what) override {
    const arckfs_nudging nudging{address(view_.base()), what};
    node_->call(ARCKFS_IOC_NUDGE, &nudging);
  }

  int keep(std::span<const uint32_t> shares) override {
    const arckfs_keeping keeping{address(view_.base()), shares.size(), address(shares.data())};
    return node_->call(ARCKFS_IOC_KEEP, &keeping);
  }

  int own_descriptor() const override { return node_->descriptor(); }
  bool can_lose_descriptor() const override { return node_->can_reopen(); }

  bool show(std::byte* to, arckfs_extent pages, bool mapped) override {
    const arckfs_showing showing{address(view_.base()), address(to), pages, mapped ? 1U : 0U};
    return node_->call(ARCKFS_IOC_SHOW, &showing) == 0;
  }

  // A child does not inherit the mapping.
  void disown() override { view_.forget(); }

 private:
  static uint64_t address(const void* at) { return reinterpret_cast<uintptr_t>(at); }
  std::byte* page(uint64_t number) const { return view_.base() + number * kPageBytes; }

  const std::shared_ptr<const PoolNode> node_;
  Mapping view_;
  const Facts facts_;
};

Result<Mapping> map_view(const Descriptor& node, const arckfs_superblock& superblock) {
  const uint64_t bytes = ARCKFS_VIEW_POOL * kPageBytes + pool_bytes(superblock);
  for (int polls = 0; polls < kBurialPolls; ++polls, sleep_ns(kBurialPollNs)) {
    Result<Mapping> view = Mapping::of_pool(node.get(), bytes, Mapping::kPlain);
    if (!view.ok() && view.failure().code == EPERM) {
      return Failure{EPERM, "the kernel controller does not serve other user namespaces"};
    }
    if (view.ok() || view.failure().code != EUSERS) return view;
  }
  return Failure{EUSERS, "this user has its limit of " + std::to_string(ARCKFS_USER_CLIENTS) +
                             " clients, or the pool has its own"};
}

class KernelConnector : public Connector {
 public:
  explicit KernelConnector(std::shared_ptr<const PoolNode> node) : node_(std::move(node)) {}

  Result<std::unique_ptr<Channel>> connect(const arckfs_credentials&) override {
    return with_spare_descriptors([&] { return map_client(); }, node_->descriptor());
  }

 private:
  Result<std::unique_ptr<Channel>> map_client() {
    const NoCancel no_cancel;
    const auto pool = std::make_unique<arckfs_description>();
    Result<Descriptor> node = node_->describe(*pool);
    if (!node.ok()) return node.failure();
    if (pool->abi != ARCKFS_ABI_VERSION) {
      return Failure{EPROTO, controller::kOtherModule};
    }
    const auto uuid = std::to_array(pool->superblock.uuid);
    if (uuid != uuid_.value_or(uuid)) return Failure{ESTALE, "the pool has been replaced"};
    uuid_ = uuid;
    Result<Mapping> view = map_view(*node, pool->superblock);
    if (!view.ok()) return view.failure();
    return std::unique_ptr<Channel>(
        std::make_unique<KernelChannel>(node_, std::move(*view), *pool));
  }

  const std::shared_ptr<const PoolNode> node_;
  std::optional<std::array<uint8_t, sizeof(arckfs_superblock::uuid)>> uuid_;
};

}  // namespace

Result<std::unique_ptr<Connector>> kernel_connector(const std::string& path) {
  const NoCancel no_cancel;
  auto node = std::make_shared<PoolNode>(path);
  if (Status opened = node->open(); !opened.ok()) return opened.failure();
  return std::unique_ptr<Connector>(std::make_unique<KernelConnector>(std::move(node)));
}

}  // namespace arckfs_internal::libfs
