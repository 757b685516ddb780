// The verifier with its controller in arckfs.ko: it answers upcalls, and has the module commit its
// verdicts.
#include <oneapi/tbb/concurrent_queue.h>
#include <sys/ioctl.h>
#include <syslog.h>

#include <thread>

#include "admin/open/opening.h"
#include "admin/storage/copies.h"
#include "controller/hosted/platform.h"
#include "controller/rendezvous/node.h"
#include "verifier/daemon/service.h"
#include "verifier/ops/verifier.h"

namespace arckfs_internal::service {
namespace {

constexpr uint64_t kTickNs = 200'000'000;
constexpr int kWakeSignal = SIGURG;  // ends a thread's wait for an upcall

// On a thread of its own, because the log's reader may itself be waiting for an upcall to end.
class Log {
 public:
  Log(const Pool& pool, const arckfs_geometry& geometry) {
    queue_.set_capacity(kMostUnlogged);
    writer_ = std::jthread([this, &pool, &geometry] {
      for (Entry entry; queue_.pop(entry), entry;) {
        admin::log_rollback(pool, geometry, *entry);
        if (const int missed = missed_.exchange(0)) {
          syslog(LOG_WARNING, "%d rollbacks came too fast to log", missed);
        }
      }
    });
  }
  ~Log() { queue_.push({}); }

  void add(const arckfs_rollback_record& record) { missed_ += queue_.try_push(record) ? 0 : 1; }

 private:
  using Entry = std::optional<arckfs_rollback_record>;
  static constexpr int kMostUnlogged = 4096;

  tbb::concurrent_bounded_queue<Entry> queue_;
  std::atomic<int> missed_ = 0;
  std::jthread writer_;
};

// The kernel takes the verifier's mapping away when a device is unbound or a page is poisoned,
// perhaps before the module has said so. The next verifier finds out whether the pool can go on.
void exit_on_bus_error() {
  struct sigaction action {};
  action.sa_handler = [](int) {
    constexpr std::string_view kLine =
        "lost the pool's memory: a device has been removed, or has poison\n";
    static_cast<void>(write(STDERR_FILENO, kLine.data(), kLine.size()) < 0);
    _exit(EXIT_FAILURE);
  };
  sigaction(SIGBUS, &action, nullptr);
}

// Why no upcall will come.
Status end_of_upcalls(int error) {
  switch (error) {
    case ESHUTDOWN:
      return kOk;
    case ENODEV:
      return Failure{error,
                     "a device of the pool has been removed, so the pool has been stopped; start "
                     "it again once the device is back"};
    case EHWPOISON:
      return Failure{error,
                     "the pool's metadata is poisoned, so the pool has been stopped; run 'arckfs "
                     "fsck --repair'"};
    default:
      errno = error;
      return system_failure("cannot talk to the module");
  }
}

// A verdict that the module refuses ends the upcall, and the service, by std::system_error.
class ModuleLedger final : public verifier::Ledger {
 public:
  ModuleLedger(Pool& pool, arckfs_tables& tables, Mutex& backlog_lock, int control, uint64_t id)
      : Ledger(pool, tables, backlog_lock), control_(control), id_(id) {}

 private:
  int promise(arckfs_reservation& reservation) override {
    arckfs_reserving reserving{id_, reservation};
    if (ioctl(control_, ARCKFS_IOC_RESERVE, &reserving) != 0) return -errno;
    reservation = reserving.reservation;
    return 0;
  }

  // The module may go on with another processor, whose fence is not this one's.
  void commit_step(std::span<arckfs_journal_record> records) override {
    pool().fence();
    send({id_, records.size(), reinterpret_cast<uintptr_t>(records.data())});
  }

  void commit_backlog(uint64_t count) override { send({id_, count, 0}); }

  void send(const arckfs_verdict& verdict) const {
    if (ioctl(control_, ARCKFS_IOC_COMMIT, &verdict) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
  }

  const int control_;
  const uint64_t id_;
};

class Upcalls {
 public:
  Upcalls(Descriptor control, const Storage& storage, bool locked, const Service& service)
      : service_(service),
        geometry_(storage.geometry()),
        pool_(storage.base(), geometry_, storage.persistence()),
        locked_(locked),
        counter_(storage),
        control_(std::move(control)) {
    arckfs_tables_locate(&tables_, controller::as_medium(pool_), storage.base(), &geometry_);
    verifier_.on_rollback = [this](const arckfs_rollback_record& record) { log_.add(record); };
  }

  // On return the pool has no verifier.
  Status run() {
    std::vector<std::jthread> others(controller::verifier_threads() - 1);
    for (std::jthread& thread : others) thread = std::jthread([this] { work(); });
    work();
    for (std::jthread& thread : others) pthread_kill(thread.native_handle(), kWakeSignal);
    others.clear();
    control_ = Descriptor();
    return error_ != 0 ? end_of_upcalls(error_) : kOk;
  }

  // Only once the module has let go of the pool.
  void write_back_mapped_stores() { verifier_.mapped_stores().write_back(); }

 private:
  void work() {
    const auto inbox = std::make_unique_for_overwrite<arckfs_inbox>();
    inbox->timeout_ns = kTickNs;
    int error = 0;
    try {
      while (error == 0 && error_ == 0 && service_.interrupted == 0) error = answer_next(*inbox);
    } catch (const std::system_error& refused) {
      error = refused.code().value();
    }
    int none = 0;
    error_.compare_exchange_strong(none, error);
  }

  // Returns an errno if there can be no more.
  int answer_next(arckfs_inbox& inbox) {
    const bool has_upcall = ioctl(control_.get(), ARCKFS_IOC_NEXT, &inbox) == 0;
    if (!has_upcall && errno != ETIME && errno != EINTR) return errno;
    if (const std::unique_lock lock(ticking_, std::try_to_lock); lock) {
      // Without the lock, only an upcall keeps the device from passing to `mkfs` meanwhile.
      if (has_upcall || locked_) counter_.tick();
      service_.alive();
    }
    if (!has_upcall) return 0;
    arckfs_upcall& upcall = inbox.upcall;
    ModuleLedger ledger(pool_, tables_, verifier_.backlog_lock(), control_.get(), upcall.id);
    const arckfs_credentials who{upcall.uid, upcall.gid, upcall.group_count, inbox.groups};
    upcall.result = verifier_.carry_out(ledger, upcall, who, inbox.numbers);
    return ioctl(control_.get(), ARCKFS_IOC_ANSWER, &upcall) == 0 ? 0 : errno;
  }

  const Service& service_;
  const arckfs_geometry& geometry_;
  Pool pool_;
  const bool locked_;
  Mutex ticking_;
  admin::UseCounter counter_;
  arckfs_tables tables_{};
  verifier::Verifier verifier_{pool_, tables_};
  std::atomic<int> error_ = 0;  // the first
  Log log_{pool_, geometry_};
  Descriptor control_;  // closed before the log is waited for
};

Failure refusal() {
  switch (errno) {
    case EPERM:
      return {errno, "the verifier of a pool in the kernel needs CAP_SYS_RAWIO"};
    case EBUSY:
      return {errno,
              "the pool has a verifier already, is hosted, or is being checked or formatted"};
    case ENOTTY:  // an ioctl's number has the size of its argument
    case EPROTO:
      return {EPROTO, controller::kOtherModule};
    case EOPNOTSUPP:
      return {errno, "the device's memory is not in one piece"};
    case EUCLEAN:
      return {errno, "the pool's tables are damaged or half repaired; run 'arckfs fsck --repair'"};
    case ESTALE:
      return {errno, "the pool has changed under the module; stop it with 'arckfs stop'"};
    default:
      return system_failure("the module refused the pool");
  }
}

Status check_servable(const Storage& storage) {
  for (size_t number = 0; number < storage.files().size(); ++number) {
    struct stat info {};
    if (fstat(storage.files()[number].fd.get(), &info) == 0 &&
        (info.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
      continue;
    }
    return about_device(storage.files(), number,
                        {EPERM,
                         "others can open the device, and so go round the module; give it mode "
                         "600, or use --hosted"});
  }
  return kOk;
}

Status start_serving(const Descriptor& control, const hosted::PoolFile& pool,
                     const Storage& storage, bool locked, uint64_t term_ns) {
  const Persistence mode = storage.persistence();
  arckfs_serving serving{{ARCKFS_ABI_VERSION,
                          static_cast<uint32_t>(mode),
                          static_cast<uint16_t>(storage.emulated()),
                          static_cast<uint16_t>(admin::has_live_copy_mark(storage)),
                          0,
                          storage.superblock(),
                          {}},
                         term_ns,
                         reinterpret_cast<uintptr_t>(storage.base()),
                         pool.fd.get(),
                         locked ? 1U : 0U,
                         mode == Persistence::kFlush ? 1U : 0U,
                         {}};
  std::ranges::copy(storage.nodes(), serving.description.nodes);
  dax_name(pool.info).copy(serving.name, sizeof serving.name - 1);
  if (ioctl(control.get(), ARCKFS_IOC_SERVE, &serving) != 0) return refusal();
  return kOk;
}

}  // namespace

Status serve_in_kernel(const hosted::PoolFile& pool, const Service& service) {
  // The module keeps these descriptors, and so their locks, for as long as it has the pool.
  const bool locked = hosted::try_lock(pool.fd.get(), F_WRLCK, hosted::kVerifierLock) &&
                      hosted::try_lock(pool.fd.get(), F_WRLCK, hosted::kGateLock);
  Storage storage = VALUE_OR_RETURN(admin::open_storage(pool, locked));
  RETURN_IF_FAILED(check_servable(storage));
  Descriptor control = VALUE_OR_RETURN(controller::open_module());
  RETURN_IF_FAILED(start_serving(control, pool, storage, locked, service.term_ns));
  exit_on_bus_error();
  std::signal(kWakeSignal, [](int) {});
  service.ready();
  Upcalls upcalls(std::move(control), storage, locked, service);
  Status status = upcalls.run();
  // A pool that is in use stays, and waits for its next verifier.
  const bool stopped =
      status.ok() && controller::stop_in_module(pool.info.st_rdev, ARCKFS_IOC_STOP_UNSERVED).ok();
  if (!stopped) return status;
  upcalls.write_back_mapped_stores();
  return admin::close_storage(storage);
}

}  // namespace arckfs_internal::service
