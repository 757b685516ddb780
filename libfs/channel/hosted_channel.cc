// The client's end of the hosted controller. It keeps no descriptor open: the locks that show it to
// be alive are held by mappings, which end with the process or its next exec.
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "controller/rendezvous/custodian.h"
#include "controller/rendezvous/keepers.h"
#include "controller/rendezvous/truncation.h"
#include "corestate/device/device_files.h"
#include "libfs/base/no_cancel.h"
#include "libfs/base/spare_descriptors.h"
#include "libfs/channel/address.h"
#include "libfs/channel/channel.h"
#include "libfs/channel/launch.h"
#include "libfs/channel/mailboxes.h"
#include "libfs/channel/patience.h"
#include "libfs/channel/places.h"

namespace arckfs_internal::libfs {
namespace {

using namespace hosted;  // NOLINT(google-build-using-namespace)

constexpr int64_t kPollNs = 500'000;
constexpr int64_t kFirstDoubtNs = 5'000'000;
constexpr int64_t kGateNs = 2 * kNanosecondsPerSecond;
constexpr int kLaunches = 8;
constexpr const char* kUnreachable =
    "the verifier's shared memory is gone, is in another /dev/shm, or is of another version of "
    "ArckFS; all who use a hosted pool must share /dev/shm";

// The caller holds the gate, so a verifier that is ready stays unless it is killed.
Status await_verifier(const PoolFile& pool, arckfs_client_standing standing) {
  Status launched = kOk;
  for (int launches = 0; !is_locked(pool.fd.get(), kReadyLock);) {
    if (is_locked(pool.fd.get(), kVerifierLock)) {
      sleep_ns(kPollNs);
      continue;
    }
    if (standing == ARCKFS_ONLOOKER) return Failure{ESRCH, "the verifier has gone"};
    if (!launched.ok() && (launched.failure().code != EINTR || launches >= kLaunches)) {
      return Failure{launched.failure().code == EINTR ? EIO : launched.failure().code,
                     launched.failure().cause};
    }
    if (launches++ >= kLaunches) return Failure{EIO, "the verifier exits as soon as it starts"};
    launched = launch_verifier(pool.path);
  }
  return kOk;
}

// Opens the control file that the verifier serves. It may seem to serve another by dying just then,
// or because the file has been removed, and it has yet to start a custodian.
Result<Descriptor> meet_verifier(const PoolFile& pool, arckfs_client_standing standing) {
  for (int64_t waited_ns = 0; waited_ns < kGateNs;
       waited_ns += kFirstDoubtNs, sleep_ns(kFirstDoubtNs)) {
    RETURN_IF_FAILED(await_verifier(pool, standing));
    Result<Descriptor> control = pool.open_control();
    if (!control.ok() && control.failure().code == ENOENT) continue;
    // A verifier leaves when it finds its file truncated, and the next makes another if it can.
    if (const auto places = control.ok() ? places_in(*control) : Result<uint32_t>(0);
        !places.ok() && places.failure().code == EIO)
      continue;
    Result<ControlLocks> locks = control.ok() ? ControlLocks::of(*control) : control.failure();
    if (!locks.ok()) return locks.failure();
    if (!try_lock(pool.fd.get(), F_RDLCK, locks->clients)) {
      return system_failure("cannot lock the pool");
    }
    if (is_locked(pool.fd.get(), locks->verifier)) {
      if (!try_lock(pool.fd.get(), F_RDLCK, kClientLock))
        return system_failure("cannot lock the pool");
      return control;
    }
    try_lock(pool.fd.get(), F_UNLCK, locks->clients);
  }
  return Failure{EBUSY, kUnreachable};
}

// Returns step(), which gives ENOENT if a file in /dev/shm has been removed. It then waits for the
// verifier to start a custodian.
template <typename Step>
auto despite_removal(const PoolFile& pool, arckfs_client_standing standing, Step step)
    -> decltype(step()) {
  for (int64_t waited_ns = 0; waited_ns < kGateNs;
       waited_ns += kFirstDoubtNs, sleep_ns(kFirstDoubtNs)) {
    auto result = step();
    if (result.ok() || result.failure().code != ENOENT) return result;
    RETURN_IF_FAILED(await_verifier(pool, standing));
  }
  return Failure{EBUSY, kUnreachable};
}

// Makes a mapping that holds an open file's locks into one that a child does not inherit.
Status keep_from_children(const Mapping& mapping) {
  if (mapping.base() != nullptr && madvise(mapping.base(), mapping.bytes(), MADV_DONTFORK) == 0) {
    return kOk;
  }
  return system_failure("cannot map the pool");
}

// A DAX device refuses a private mapping, and a noexec mount refuses one that can be executed.
Result<Mapping> map_private_window(const DeviceFiles& devices, const arckfs_geometry& geometry) {
  Mapping window = Mapping::reserve(geometry.pages * kPageBytes);
  if (window.base() == nullptr) return errno_failure(ENOMEM);
  for (uint32_t i = 0; i < geometry.region_count; ++i) {
    const arckfs_region& region = geometry.regions[i];
    const uint32_t first = arckfs_region_start(&geometry, i);
    std::byte* const at = window.base() + first * kPageBytes;
    const size_t bytes = (region.end - first) * kPageBytes;
    // Made elsewhere and moved, since a failure with MAP_FIXED could leave a hole.
    void* const part = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE, devices[region.device].fd.get(),
                            static_cast<off_t>(region.offset));
    if (part == MAP_FAILED) return errno_failure(errno);
    if (mprotect(part, kPageBytes, PROT_EXEC) != 0 || mprotect(part, kPageBytes, PROT_NONE) != 0 ||
        mremap(part, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, at) != at) {
      munmap(part, bytes);
      return errno_failure(ENODEV);
    }
  }
  // A core file must not hold everyone's data.
  if (madvise(window.base(), window.bytes(), MADV_DONTDUMP) != 0) return errno_failure(errno);
  return window;
}

class HostedChannel : public Channel {
 public:
  HostedChannel(std::shared_ptr<const Address> address, pid_t pid, arckfs_client_standing standing)
      : address_(std::move(address)), pid_(pid), pid_space_(own_pid_space()), standing_(standing) {}

  Status open(const arckfs_credentials& who) {
    Result<PoolFile> pool = address_->open();
    if (!pool.ok()) return pool.failure();
    if (Status entered = enter(*pool); !entered.ok()) return entered;
    Result<Descriptor> control = meet_verifier(*pool, standing_);
    Result<uint32_t> places = control.ok() ? places_in(*control) : control.failure();
    if (!places.ok()) return places.failure();
    Result<Mapping> header = Mapping::of_file(control->get(), sizeof(Header), 0);
    if (!header.ok()) return header.failure();
    header_ = &mappings_.add(std::move(*header));
    places_ = Places(this->header(), *places, VALUE_OR_RETURN(read_life_table(*control)));
    if (Status mapped = map_pool(*pool); !mapped.ok()) return mapped;
    RETURN_IF_FAILED(lock_place(*pool));
    RETURN_IF_FAILED(claim(*control, who));

    facts_ = {"hosted",
              pool_.base(),
              *pool->superblock,
              this->header().persistence,
              this->header().emulated != 0,
              &area().control,
              reinterpret_cast<std::byte*>(this->header().sharing.shares),
              sizeof(arckfs_share),
              this->header().nodes,
              shows_,
              &this->header().storage_error};
    if (static_cast<size_t>(facts_.persistence) >= kPersistenceNames.size()) {
      return Failure{EPROTO, kDamagedControl};
    }
    return kOk;
  }

  const Facts& facts() const override { return facts_; }
  arckfs_process daemon() const override {
    return {load_once(header().daemon_pid), load_once(header().daemon_pid_space), 0};
  }
  uint32_t daemon_pid() const override { return arckfs_pid_in(daemon(), pid_space_); }

  bool prepare(uint32_t worker) override {
    return populate(&area().control.workers[worker], sizeof(arckfs_worker)) &&
           populate(&area().mailboxes[worker], sizeof(Mailbox));
  }

  bool introduce(const arckfs_credentials& who) override {
    const size_t bytes = who.group_count * sizeof *who.groups;
    if (who.group_count > kMaxGroups || (bytes != 0 && !populate(area().groups, bytes))) {
      return false;
    }
    std::copy_n(who.groups, who.group_count, area().groups);
    store_once(area().group_count, who.group_count);
    store_once(area().uid, who.uid);
    store_once(area().true_uid, who.true_uid);
    store_once(area().gid, who.gid);
    store_once(area().pid, pid_);
    store_once(area().pid_space, pid_space_);
    return true;
  }

  // A change of user is a change of group. The old one stays mapped, since a thread may be using
  // it.
  arckfs_group* group(uint32_t number) override {
    if (!groups_.contains(number)) {
      Result<Mapping> memory = header_->further_on(group_offset(number), sizeof(arckfs_group));
      if (!memory.ok()) return nullptr;
      groups_[number] = reinterpret_cast<arckfs_group*>(mappings_.add(std::move(*memory)).base());
    }
    return groups_[number];
  }

  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) override {
    mailboxes_->request(worker, request, reply);
  }
  void withdraw(uint32_t worker) override { mailboxes_->withdraw(worker); }
  void nudge(arckfs_nudge what) override { mailboxes_->nudge(what); }

  int keep(std::span<const uint32_t> shares) override {
    const NoCancel no_cancel;
    Result<PoolFile> pool = address_->open();
    Result<Descriptor> keeper = pool.ok() ? open_keeper(*pool) : pool.failure();
    if (!keeper.ok()) return -keeper.failure().code;
    std::vector<uint32_t> sorted(shares.begin(), shares.end());
    std::ranges::sort(sorted);
    for (auto first = sorted.begin(); first != sorted.end();) {
      auto last = first;
      while (last + 1 != sorted.end() && last[1] - *last <= 1) ++last;
      if (!try_lock(keeper->get(), F_RDLCK, *first, *last - *first + 1)) return -errno;
      first = last + 1;
    }
    return enlist_keeper(header(), *keeper) ? keeper->release() : -errno;
  }

  Status find_room_for_child(bool has_keeper) override {
    const int64_t needed = has_keeper ? 0 : 1;
    const auto has_room = [&](uint64_t keepers) {
      return std::cmp_greater_equal(places_.least_room() - needed, keepers);
    };
    if (has_room(most_keepers(header()))) return kOk;
    const NoCancel no_cancel;
    return with_spare_descriptors([&]() -> Status {
      const PoolFile pool = VALUE_OR_RETURN(address_->open());
      const Descriptor file = VALUE_OR_RETURN(open_keeper(pool));
      for (Patience patience;;) {
        // In this order, since a process closes its keeper only once it has its place.
        const uint64_t keepers = count_keepers(header(), file);
        if (has_room(keepers)) return kOk;
        const int64_t room = VALUE_OR_RETURN(places_.room(pool));
        if (std::cmp_greater_equal(room - needed, keepers)) return kOk;
        if (room <= 0 || !patience.wait(kKeepersNs)) return places_.full();
      }
    });
  }

  bool show(std::byte* to, arckfs_extent pages, bool /*mapped*/) override {
    bool shown = true;
    for_each_part(facts_.superblock.geometry, pages, [&](arckfs_extent part) {
      std::byte* const at = to + (part.first - pages.first) * kPageBytes;
      shown = shown && mremap(pool_.base() + part.first * kPageBytes, 0, part.count * kPageBytes,
                              MREMAP_MAYMOVE | MREMAP_FIXED, at) == at;
    });
    return shown;
  }

  // Through open file descriptions that have no locks, since children inherit parts of it.
  Mapping map_privately() override {
    rlimit addresses{};  // under a limit, they are better left to the program
    if (getrlimit(RLIMIT_AS, &addresses) != 0 || addresses.rlim_cur != RLIM_INFINITY) return {};
    const NoCancel no_cancel;
    Result<Mapping> window = with_spare_descriptors([&]() -> Result<Mapping> {
      const PoolFile pool = VALUE_OR_RETURN(address_->open());
      const DeviceFiles devices =
          VALUE_OR_RETURN(open_devices(pool.path, pool.fd.get(), facts_.superblock));
      return map_private_window(devices, facts_.superblock.geometry);
    });
    return window.ok() ? std::move(*window) : Mapping();
  }

  void rouse() override { revive(0); }
  void disown() override {
    life_.forget();
    gate_.forget();
  }

 private:
  Header& header() const { return *reinterpret_cast<Header*>(header_->base()); }
  Area& area() const { return *area_; }

  Result<Descriptor> open_keeper(const PoolFile& pool) const {
    return despite_removal(pool, standing_, [&] { return pool.open_keepers(); });
  }

  // A verifier on its way out holds the gate for a moment; fsck and mkfs hold it for longer.
  static Status enter(const PoolFile& pool) {
    for (int64_t waited_ns = 0; !try_lock(pool.fd.get(), F_RDLCK, kGateLock);
         waited_ns += kPollNs) {
      if (errno != EAGAIN) return system_failure("cannot lock the pool");
      if (waited_ns > kGateNs) return Failure{EBUSY, "the pool is being checked or formatted"};
      sleep_ns(kPollNs);
    }
    return kOk;
  }

  // Through another open file description: a child inherits this mapping, and must not get locks.
  // The pool may have grown before the gate was passed.
  Status map_pool(PoolFile& entered) {
    Result<PoolFile> pool = address_->open();
    if (!pool.ok()) return pool.failure();
    entered.superblock = std::move(pool->superblock);
    Result<DeviceFiles> devices = open_devices(pool->path, pool->fd.get(), *entered.superblock);
    if (!devices.ok()) return devices.failure();
    // The mapping keeps these locks, and they keep mkfs away even while there is no verifier.
    for (const DeviceFile& device : std::span(*devices).subspan(1)) {
      if (!try_lock(device.fd.get(), F_RDLCK, kGateLock))
        return system_failure("cannot lock the pool");
    }
    Result<Mapping> mapping = map_regions(*devices, entered.superblock->geometry, kind());
    if (!mapping.ok()) return mapping.failure();
    pool_ = std::move(*mapping);
    // mremap() would make a mapping that is too small for the device, and every fault in it fail.
    for (const DeviceFile& device : *devices) {
      if (mapping_unit(device.fd.get()) != kPageBytes) shows_ = Facts::kWholePool;
    }
    return kOk;
  }

  // Whatever show() makes of the pool's mapping is of the same kind.
  Mapping::Kind kind() const {
    return header().synchronous != 0 ? Mapping::kSynchronous : Mapping::kPlain;
  }

  // The locks on `pool` are this client's own. One of a crowd takes the common ones instead, and
  // its own then end as `pool` is closed.
  Status lock_place(const PoolFile& pool) {
    const LockedPlace place = VALUE_OR_RETURN(
        despite_removal(pool, standing_, [&] { return places_.lock_one(pool, standing_); }));
    slot_ = place.number;
    life_ = Mapping::holding(place.life.get());
    RETURN_IF_FAILED(keep_from_children(life_));
    Result<Descriptor> common = Descriptor();
    if (slot_ >= kCrowd) common = ask_custodian(pool.identity(), Kept::kCommonLocks, pool.info);
    const Descriptor& locks = common.ok() && common->valid() ? *common : pool.fd;
    if (S_ISREG(pool.info.st_mode)) {
      gate_ = Mapping::holding(locks.get());
    } else {  // a DAX device refuses a mapping of one page
      gate_ = VALUE_OR_RETURN(Mapping::of_pool(locks.get(), kHugePageBytes, kind()));
      if (mprotect(gate_.base(), gate_.bytes(), PROT_NONE) != 0)
        return system_failure("cannot map the pool");
    }
    return keep_from_children(gate_);
  }

  Status claim(const Descriptor& control, const arckfs_credentials& who) {
    Result<Mapping> mapping = Mapping::of_file(control.get(), sizeof(Area), area_offset(slot_));
    if (!mapping.ok()) return mapping.failure();
    area_ = reinterpret_cast<Area*>(mappings_.add(std::move(*mapping)).base());
    if (!populate(&area(), 1) || !populate(area().control.leases, 1) || !introduce(who)) {
      return Failure{ENOSPC, "there is no room in /dev/shm"};
    }
    header().claimed.add(slot_);
    mailboxes_.emplace(header(), area(), slot_,
                       [this](int64_t waited_ns) { return revive(waited_ns); });
    return kOk;
  }

  // False if the verifier is gone and cannot be brought back.
  bool revive(int64_t waited_ns) {
    const NoCancel no_cancel;
    header().ring();
    wake(header().sleeping);  // whoever cleared the word may have died before waking anyone
    if (mappings_.truncated() || load_once(header().abi) != ARCKFS_ABI_VERSION) return false;
    bool can_open = false;
    const Status revived = with_spare_descriptors([&] {
      Result<PoolFile> pool = address_->open();
      can_open = pool.ok();
      return can_open ? await_verifier(*pool, standing_) : pool.failure();
    });
    if (can_open) return revived.ok();
    // A process that can no longer open the pool can still be served, but cannot start a verifier.
    // Nor can it tell whether one in another namespace has died, so it waits for the next.
    const auto pid = static_cast<pid_t>(daemon_pid());
    return waited_ns < kGateNs || pid <= 0 || kill(pid, 0) == 0 || errno == EPERM;
  }

  const std::shared_ptr<const Address> address_;
  Mapping gate_;  // these two first, so that they end last
  Mapping life_;
  Mapping pool_;
  ControlMappings mappings_;
  const Mapping* header_ = nullptr;
  Area* area_ = nullptr;
  std::optional<Mailboxes> mailboxes_;
  std::map<uint32_t, arckfs_group*> groups_;
  const pid_t pid_;
  const uint32_t pid_space_;
  const arckfs_client_standing standing_;
  Places places_;
  uint32_t slot_ = 0;
  Facts::Shows shows_ = Facts::kAnyPages;
  Facts facts_{};
};

class HostedConnector : public Connector {
 public:
  explicit HostedConnector(std::shared_ptr<const Address> address) : address_(std::move(address)) {}

  Result<std::unique_ptr<Channel>> connect(const arckfs_credentials& who) override {
    const NoCancel no_cancel;
    return with_spare_descriptors([&, pid = getpid()]() -> Result<std::unique_ptr<Channel>> {
      auto channel = std::make_unique<HostedChannel>(address_, pid, standing);
      if (Status opened = channel->open(who); !opened.ok()) return opened.failure();
      return std::unique_ptr<Channel>(std::move(channel));
    });
  }

  std::string bookmark() const override { return address_->bookmark(); }

 private:
  const std::shared_ptr<const Address> address_;
};

}  // namespace

Result<std::unique_ptr<Connector>> hosted_connector(const char* pool) {
  const NoCancel no_cancel;
  ControlMappings::catch_faults();
  auto address = with_spare_descriptors([&] { return Address::of(pool); });
  if (!address.ok()) return address.failure();
  return std::unique_ptr<Connector>(std::make_unique<HostedConnector>(std::move(*address)));
}

}  // namespace arckfs_internal::libfs
