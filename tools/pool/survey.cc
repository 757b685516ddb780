#include "tools/pool/survey.h"

#include <sys/ioctl.h>

#include <set>

#include "admin/open/opening.h"
#include "controller/core/core.h"
#include "controller/rendezvous/live_copy.h"
#include "controller/rendezvous/lives.h"
#include "controller/rendezvous/node.h"
#include "corestate/views/rules.h"
#include "libfs/internal.h"
#include "tools/base/messages.h"
#include "tools/pool/attachment.h"
#include "tools/pool/pool_image.h"

namespace arckfs_internal::tools {
namespace {

// The time allowed for finding all the paths. A search that finds nothing takes some milliseconds.
constexpr int64_t kMostLocatingNs = 3 * kNanosecondsPerSecond;

// An idle verifier calls the module five times a second.
constexpr uint64_t kLateNs = 400'000'000;
constexpr uint64_t kUnresponsiveNs = 2 * kNanosecondsPerSecond;
constexpr int64_t kHealthPollNs = 50'000'000;

using Progress = std::function<void()>;
using Locate = std::function<std::optional<std::string>(InodeNumber)>;

// What the module knows of the verifier's health; nothing if the module does not have the pool.
std::optional<arckfs_health> ask_health(const std::string& pool) {
  const std::optional<std::string> node = controller::node_of(pool);
  const Descriptor fd(node ? open(node->c_str(), O_RDWR | O_CLOEXEC) : -1);
  arckfs_health health{};
  if (!fd.valid() || ioctl(fd.get(), ARCKFS_IOC_HEALTH, &health) != 0) return {};
  return health;
}

VerifierState state_of(const arckfs_health& health) {
  if (health.has_verifier == 0) return VerifierState::kDown;
  return health.silent_ns < kUnresponsiveNs ? VerifierState::kUp : VerifierState::kUnresponsive;
}

// The module answers a survey without the verifier. One that is late gets time to call.
void check_verifier(Survey& survey, const std::string& pool, const Progress& progress) {
  survey.verifier_state = VerifierState::kUp;
  while (const std::optional<arckfs_health> health = ask_health(pool)) {
    survey.health = *health;
    survey.verifier_state = state_of(*health);
    if (survey.verifier_state != VerifierState::kUp || health->silent_ns < kLateNs) return;
    progress();
    sleep_ns(kHealthPollNs);
  }
}

// Finds the paths of the files that the survey names, the most telling first, until time runs out.
void find_paths(Survey& survey, const Progress& progress, const Locate& locate) {
  const int64_t deadline_ns = now_ns(CLOCK_MONOTONIC) + kMostLocatingNs;
  std::set<InodeNumber> tried{kNoInode};
  const auto find = [&](InodeNumber inode) {
    if (!tried.insert(inode).second || now_ns(CLOCK_MONOTONIC) > deadline_ns) return;
    if (std::optional<std::string> path = locate(inode)) survey.paths[inode] = std::move(*path);
    progress();
  };
  for (const arckfs_topic topic :
       {ARCKFS_ABOUT_WAITS, ARCKFS_ABOUT_ROLLBACKS, ARCKFS_ABOUT_LEASES, ARCKFS_ABOUT_LOCKS}) {
    for (const arckfs_fact& fact : survey.about(topic)) {
      find(InodeNumber{topic == ARCKFS_ABOUT_ROLLBACKS ? fact.rollback.adopted : fact.inode});
    }
  }
  for (const arckfs_eviction& eviction : survey.recent_evictions())
    find(InodeNumber{eviction.inode});
}

// Growing a pool can give a device several regions.
void add_up_devices(Survey& survey, const arckfs_geometry& geometry, std::span<const int32_t> nodes,
                    const DeviceFiles& files) {
  survey.devices.resize(geometry.device_count);
  const std::vector<arckfs_fact>& regions = survey.about(ARCKFS_ABOUT_REGIONS);
  for (size_t i = 0; i < regions.size() && i < geometry.region_count; ++i) {
    const uint32_t number = geometry.regions[i].device;
    Survey::Device& device = survey.devices.at(number);
    if (number < files.size()) device.path = files[number].path;
    device.node = nodes[i];
    device.bytes_total += regions[i].region.pages * kPageBytes;
    device.bytes_free += regions[i].region.free_pages * kPageBytes;
  }
}

Result<Survey> survey_running(const std::string& pool, bool may_start, bool with_paths,
                              const Progress& progress) {
  Result<Attachment> attachment =
      Attachment::attach(pool, may_start ? ARCKFS_INSPECTOR : ARCKFS_ONLOOKER);
  progress();
  Result<arckfs_status> status = attachment.ok() ? attachment->status() : attachment.failure();
  if (!status.ok()) return status.failure();
  arckfs* const fs = attachment->get();
  Survey survey;
  survey.status = *status;
  survey.verifier = libfs::verifier_of(fs);
  survey.running = true;
  survey.live_copy = controller::has_live_copy_mark(pool);
  for (uint32_t topic = 0; topic < survey.facts.size(); ++topic) {
    const size_t most = topic == ARCKFS_ABOUT_LOCKS ? kMostListedLocks : SIZE_MAX;
    errno = -libfs::ask_about(fs, static_cast<arckfs_topic>(topic), most, survey.facts[topic],
                              progress);
    if (errno != 0) return system_failure(pool + ": asking the controller");
  }
  check_verifier(survey, pool, progress);

  // Whoever cannot read the devices is told by the verifier what it may know.
  Result<PoolImage> image = PoolImage::open(pool);
  const DeviceFiles unknown;
  add_up_devices(survey, libfs::geometry_of(fs), libfs::numa_nodes_of(fs),
                 image.ok() ? image->devices() : unknown);
  if (with_paths) {
    const bool can_ask = survey.verifier_state == VerifierState::kUp;
    find_paths(survey, progress, [&](InodeNumber inode) {
      return image.ok() ? image->path_of(inode)
             : can_ask  ? libfs::ask_for_path(fs, inode)
                        : std::nullopt;
    });
  }
  return survey;
}

void read_tables(Survey& survey, const arckfs_tables& tables) {
  arckfs_status& status = survey.status;
  arckfs_fact fact{};
  for (uint32_t i = 0; arckfs_survey_region(&tables, i, &fact); ++i) {
    survey.facts[ARCKFS_ABOUT_REGIONS].push_back(fact);
    status.bytes_total += fact.region.pages * kPageBytes;
    status.bytes_free += fact.region.free_pages * kPageBytes;
  }
  std::vector<arckfs_fact>& rollbacks = survey.facts[ARCKFS_ABOUT_ROLLBACKS];
  for (uint32_t i = 0; arckfs_survey_rollback(&tables, i, &fact); ++i) rollbacks.push_back(fact);
  status.handoffs = tables.state->handoffs;
  status.verifications = tables.state->verifications;
  status.rollbacks = tables.state->rollbacks;
  if (!rollbacks.empty()) {
    status.rollback_rule = name_of(static_cast<Rule>(rollbacks[0].rollback.rule));
    status.rollback_inode = rollbacks[0].inode;
    status.rollback_pid = rollbacks[0].who.pid;
    status.rollback_uid = rollbacks[0].who.uid;
  }
  for (const arckfs_lease_record& lease : std::span(tables.leases, tables.lease_count)) {
    survey.unsettled_files += lease.inode != 0 && lease.terms != ARCKFS_PERMIT_TERMS ? 1 : 0;
  }
}

// Reads a pool that has no verifier. This locks nothing and stores nothing, so it holds up nobody.
Result<Survey> survey_stopped(const hosted::PoolFile& file, bool with_paths,
                              const Progress& progress) {
  Result<Storage> storage = admin::open_storage(file, false);
  Result<PoolImage> image = storage.ok() ? PoolImage::open(file.path) : storage.failure();
  if (!image.ok()) return image.failure();
  Survey survey;
  survey.status.controller = "none";
  survey.status.persistence = name_of(storage->persistence());
  survey.live_copy = controller::has_live_copy_mark(file.path);
  survey.status.emulated = storage->emulated() ? 1 : 0;
  survey.status.clients = hosted::count_living(file);
  arckfs_tables tables{};
  arckfs_tables_locate(&tables, nullptr, storage->base(), &storage->geometry());
  read_tables(survey, tables);
  add_up_devices(survey, storage->geometry(), storage->nodes(), storage->files());
  if (with_paths) {
    find_paths(survey, progress, [&](InodeNumber inode) { return image->path_of(inode); });
  }
  return survey;
}

}  // namespace

Result<Survey> take_survey(const std::string& pool, bool may_start, bool with_paths,
                           const Progress& progress) {
  const std::optional<std::string> node = controller::node_of(pool);
  const bool named_by_node = controller::medium_of(pool) != pool;
  if ((node && access(node->c_str(), F_OK) == 0) || (may_start && !named_by_node)) {
    return survey_running(pool, may_start, with_paths, progress);
  }
  Result<hosted::PoolFile> file = hosted::PoolFile::open(controller::medium_of(pool));
  const auto has_verifier = [&] { return hosted::is_locked(file->fd.get(), hosted::kReadyLock); };
  if (file.ok() && has_verifier()) {
    Result<Survey> survey = survey_running(file->path, false, with_paths, progress);
    if (survey.ok() || has_verifier()) return survey;  // or else it has left, or died, meanwhile
  }
  if (!file.ok() && named_by_node) {
    return survey_running(pool, may_start, with_paths, progress);  // which says why not
  }
  Result<Survey> survey = file.ok() ? survey_stopped(*file, with_paths, progress) : file.failure();
  if (!survey.ok()) return about(pool, survey.failure());
  return survey;
}

bool is_missing_node(const std::string& pool) {
  return controller::medium_of(pool) != pool && access(pool.c_str(), F_OK) != 0;
}

Survey survey_unanswered(const std::string& pool) {
  Survey survey;
  survey.answered = false;
  survey.status.controller = "none";
  survey.status.persistence = "";
  if (is_missing_node(pool)) return survey;

  const std::optional<arckfs_health> health = ask_health(pool);
  survey.running = true;
  survey.health = health.value_or(arckfs_health{});
  survey.verifier.pid = survey.health.verifier_pid;
  survey.status.controller = health ? "kernel" : "hosted";
  survey.verifier_state =
      health && health->has_verifier == 0 ? VerifierState::kDown : VerifierState::kUnresponsive;
  return survey;
}

bool verifier_has_failed(const std::string& pool) {
  const std::optional<arckfs_health> health = ask_health(pool);
  return health && state_of(*health) != VerifierState::kUp;
}

}  // namespace arckfs_internal::tools
