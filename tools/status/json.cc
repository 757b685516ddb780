// A survey as JSON. Whatever is unknown or withheld is null.
#include <nlohmann/json.hpp>

#include "corestate/views/pool.h"
#include "corestate/views/rules.h"
#include "tools/base/messages.h"
#include "tools/pool/processes.h"
#include "tools/status/forms.h"

namespace arckfs_internal::tools {
namespace {

constexpr std::array kVerifierStates{"up", "down", "unresponsive"};

Json text_or_null(const std::optional<std::string>& bytes) {
  return bytes ? Json(printable(*bytes)) : Json();
}

class Describer {
 public:
  explicit Describer(const Survey& survey) : survey_(survey) {}

  Json all(arckfs_topic topic, Json (Describer::*describe)(const arckfs_fact&)) {
    Json list = Json::array();
    for (const arckfs_fact& fact : survey_.about(topic)) list.push_back((this->*describe)(fact));
    return list;
  }

  Json client(const arckfs_fact& fact) {
    return with(process(fact.who), {{"read_leases", fact.client.read_leases},
                                    {"write_leases", fact.client.write_leases},
                                    {"protected", fact.client.is_protected != 0}});
  }

  Json lease(const arckfs_fact& fact) {
    const uint64_t ns = fact.lease.recalled_ns;
    return with(holding(fact), {{"recalled_seconds", ns != 0 ? Json(ns / 1e9) : Json()}});
  }

  Json lock(const arckfs_fact& fact) {
    return with(holding(fact),
                {{"kind", fact.lock.whole_file != 0 ? "flock" : "fcntl"},
                 {"exclusive", fact.lock.type == ARCKFS_EXCLUSIVE},
                 {"first", fact.lock.first},
                 {"last", fact.lock.last != INT64_MAX ? Json(fact.lock.last) : Json()}});
  }

  Json wait(const arckfs_fact& fact) {
    return with(holding(fact),
                {{"for", kWaitKinds.at(fact.wait.kind)},
                 {"seconds", fact.wait.ns / 1e9},
                 {"holder", fact.wait.has_holder != 0 ? process(fact.wait.holder) : Json()}});
  }

  // The offender's number may be another process's by now, so it gets no name.
  Json rollback(const arckfs_fact& fact) {
    const InodeNumber adopted{fact.rollback.adopted};
    return {{"time", fact.rollback.time_ns / kNanosecondsPerSecond},
            {"rule_id", fact.rollback.rule},
            {"rule", name_of(static_cast<Rule>(fact.rollback.rule))},
            {"inode", unless(0, fact.inode)},
            {"path", adopted == fact.inode ? path(adopted) : Json()},
            {"along_with", adopted != fact.inode ? path(adopted) : Json()},
            {"pid", unless(0, fact.who.pid)},
            {"uid", unless(ARCKFS_WITHHELD, fact.who.uid)}};
  }

  Json eviction(const arckfs_eviction& eviction) const {
    return {{"time", eviction.time_ns / kNanosecondsPerSecond},
            {"inode", unless(0, eviction.inode)},
            {"path", path(InodeNumber{eviction.inode})},
            {"pid", unless(0, eviction.pid)},
            {"uid", unless(ARCKFS_WITHHELD, eviction.uid)}};
  }

  Processes processes;

 private:
  static Json with(Json object, const Json& more) {
    object.update(more);
    return object;
  }

  Json path(InodeNumber inode) const {
    const auto found = survey_.paths.find(inode);
    return found != survey_.paths.end() ? Json(printable(found->second)) : Json();
  }

  Json process(const arckfs_process& who) {
    const uint32_t pid = processes.pid_of(who);
    return {{"pid", unless(0, pid)},
            {"uid", unless(ARCKFS_WITHHELD, who.uid)},
            {"command", text_or_null(processes.command_of(pid))}};
  }

  Json holding(const arckfs_fact& fact) {
    return with(process(fact.who),
                {{"inode", unless(0, fact.inode)}, {"path", path(InodeNumber{fact.inode})}});
  }

  const Survey& survey_;
};

}  // namespace

Json survey_as_json(const std::string& pool, Survey& survey) {
  Describer describer(survey);
  arckfs_status& status = survey.status;
  status.daemon_pid = describer.processes.pid_of(survey.verifier);
  for (const arckfs_fact& fact : survey.about(ARCKFS_ABOUT_WAITS)) {
    const arckfs_process& holder = fact.wait.holder;
    if (status.waiting_for_pid == 0 && fact.wait.kind != ARCKFS_FOR_LOCK &&
        arckfs_pid_in(holder, describer.processes.own_space()) == 0) {
      status.waiting_for_pid = describer.processes.pid_of(holder);
    }
  }

  Json object = status_as_json(pool, status);
  object["live_copy"] = survey.live_copy;
  object["unsettled_files"] = survey.running ? Json() : Json(survey.unsettled_files);
  for (const Survey::Device& device : survey.devices) {
    object["devices"].push_back({{"path", text_or_null(device.path)},
                                 {"numa_node", device.node >= 0 ? Json(device.node) : Json()},
                                 {"bytes_total", device.bytes_total},
                                 {"bytes_free", device.bytes_free}});
  }
  object["processes"] = describer.all(ARCKFS_ABOUT_CLIENTS, &Describer::client);
  object["waits"] = describer.all(ARCKFS_ABOUT_WAITS, &Describer::wait);
  object["write_leases"] = describer.all(ARCKFS_ABOUT_LEASES, &Describer::lease);
  object["locks"] = describer.all(ARCKFS_ABOUT_LOCKS, &Describer::lock);
  object["recent_rollbacks"] = describer.all(ARCKFS_ABOUT_ROLLBACKS, &Describer::rollback);
  if (!survey.answered) {
    object["devices"] = Json();
    for (const auto& [key, value] : object.items()) {
      if (key != "pool" && key != "controller" && key != "daemon_pid") value = Json();
    }
  }

  object["running"] = survey.running;
  object["verifier"] = kVerifierStates.at(static_cast<size_t>(survey.verifier_state));
  object["evictions"] = survey.health.evictions;
  Json& evictions = object["recent_evictions"] = Json::array();
  for (const arckfs_eviction& eviction : survey.recent_evictions()) {
    evictions.push_back(describer.eviction(eviction));
  }
  return object;
}

bool was_answered(const Json& survey) { return !survey["clients"].is_null(); }

}  // namespace arckfs_internal::tools
