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
#include "libfs/channel/patience.h"

namespace arckfs_internal::libfs {
namespace {

// Shells take numbers up to 255, and a much higher one would make the kernel's table grow.
constexpr rlim_t kDescriptorFloor = 400;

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
    return call([&](int node) { return ioctl(node, command, argument); });
  }
  template <typename Ioctl>
  int call(Ioctl send) const {
    const int result = send(kept_);
    if (result >= 0) [[likely]] {
      return result;
    }
    const int error = errno;
    if (still_kept()) return -error;
    const NoCancel no_cancel;
    const Descriptor fresh = reopen();
    const int again = fresh.valid() ? send(fresh.get()) : -1;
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

// Whether the living leave room for `more` clients of that standing, and for one for each keeper if
// `with_keepers`. The failure names the limit.
Status check_census(const arckfs_census& census, arckfs_client_standing standing, uint32_t more,
                    bool with_keepers = false) {
  const auto fits = [&](const arckfs_headcount& heads, uint32_t places) {
    return heads.clients + more + (with_keepers ? heads.keepers : 0) <=
           arckfs_places_for(places, standing);
  };
  const bool is_root = census.is_root != 0;
  if (const uint32_t own = arckfs_user_places(census.places); !is_root && !fits(census.own, own)) {
    return Failure{EUSERS, "this user has its limit of " +
                               std::to_string(arckfs_places_for(own, ARCKFS_NEWCOMER)) +
                               " clients"};
  }
  const uint32_t places = census.places - (is_root ? 0 : ARCKFS_ROOT_CLIENTS);
  if (fits(census.all, places) || (is_root && fits(census.own, ARCKFS_ROOT_CLIENTS))) return kOk;
  return Failure{EUSERS, "the pool has its limit of " +
                             std::to_string(arckfs_places_for(places, ARCKFS_NEWCOMER)) +
                             " clients" + (is_root ? "" : ", beside root's")};
}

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
    Wait wait = wait_for(request);
    int error = 0;
    do {
      const Wait::Terms terms = wait.terms();
      const arckfs_asking asking{address(view_.base()),  worker,
                                 address(&request),      address(&reply),
                                 address(terms.alerted), static_cast<uint64_t>(terms.patience_ns)};
      error = node_->call([&](int node) { return wait.sleep_in(node, ARCKFS_IOC_ASK, &asking); });
    } while (error == -EINTR && !wait.is_due());
    if (error == 0) return;
    reply = {};
    reply.result = error == -EINTR ? wait.end() : error == -ENOMEM ? error : -EIO;
  }

  void nudge(arckfs_nudge what) override {
    const arckfs_nudging nudging{address(view_.base()), what};
    node_->call(ARCKFS_IOC_NUDGE, &nudging);
  }

  int keep(std::span<const uint32_t> shares) override {
    const arckfs_keeping keeping{address(view_.base()), shares.size(), address(shares.data())};
    return node_->call(ARCKFS_IOC_KEEP, &keeping);
  }

  Status find_room_for_child(bool has_keeper) override {
    for (Patience patience;;) {
      arckfs_census census{};
      if (const int error = node_->call(ARCKFS_IOC_CENSUS, &census)) return errno_failure(-error);
      RETURN_IF_FAILED(check_census(census, ARCKFS_NEWCOMER, 1));
      Status room = check_census(census, ARCKFS_NEWCOMER, has_keeper ? 0 : 1, true);
      if (room.ok() || !patience.wait(kKeepersNs)) return room;
    }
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

// Others may attach at the same moment, so it counts again once it has its place.
Result<Mapping> map_view(const Descriptor& node, const arckfs_superblock& superblock,
                         arckfs_client_standing standing) {
  const uint64_t bytes = ARCKFS_VIEW_POOL * kPageBytes + pool_bytes(superblock);
  const auto has_room = [&](uint32_t more) -> Status {
    arckfs_census census{};
    if (ioctl(node.get(), ARCKFS_IOC_CENSUS, &census) != 0)
      return system_failure("cannot use the pool");
    return check_census(census, standing, more);
  };
  for (Patience patience;;) {
    if (const Status room = has_room(1); !room.ok()) {
      if (patience.wait(patience_with_living_ns(standing))) continue;
      return room.failure();
    }
    if (Result<Mapping> view = Mapping::of_pool(node.get(), bytes, Mapping::kPlain); view.ok()) {
      if (has_room(0).ok()) return view;
    } else if (view.failure().code == EPERM) {
      return Failure{EPERM, "the kernel controller does not serve other user namespaces"};
    } else if (view.failure().code != EUSERS) {
      return view;
    }
    if (!patience.wait(kReapingNs)) {
      return Failure{
          EUSERS,
          "the limit on clients is taken up by dead ones, which the verifier has not settled"};
    }
  }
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
    Result<Mapping> view = map_view(*node, pool->superblock, standing);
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
