// A survey in Prometheus's text format. No label names a process or a file, so the series are few.
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/status/forms.h"

namespace arckfs_internal::tools {
namespace {

// The value is printable already.
std::string label(const char* name, const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>()
                           : value.is_null() ? ""
                                             : value.dump();
  return fmt::format(R"({}="{}")", name,
                     absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}));
}

class Metrics {
 public:
  explicit Metrics(const Json& pool) : pool_(label("pool", pool)) {}

  void begin(const std::string& name, const char* help) {
    name_ = "arckfs_" + name;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                        name.ends_with("_total") ? "counter" : "gauge");
  }
  void add(const Json& value, const std::vector<std::string>& labels = {}) {
    text += name_ + "{" + pool_;
    for (const std::string& each : labels) text += "," + each;
    text += "} " + value.dump() + "\n";
  }
  void single(const std::string& name, const char* help, const Json& value) {
    begin(name, help);
    add(value);
  }

  std::string text;

 private:
  const std::string pool_;
  std::string name_;
};

void add_devices(Metrics& metrics, const Json& devices, const char* key) {
  for (size_t i = 0; i < devices.size(); ++i) {
    metrics.add(devices[i][key],
                {label("device", i + 1), label("numa_node", devices[i]["numa_node"])});
  }
}

void add_leases(Metrics& metrics, const Json& clients) {
  metrics.begin("leases", "Leases that clients hold.");
  for (const std::string mode : {"read", "write"}) {
    uint64_t count = 0;
    for (const Json& client : clients) count += client[mode + "_leases"].get<uint64_t>();
    metrics.add(count, {label("mode", mode)});
  }
}

void add_waits(Metrics& metrics, const Json& waits) {
  std::map<std::string, std::pair<uint64_t, double>> kinds;
  for (const char* kind : kWaitKinds) kinds[kind] = {};
  for (const Json& wait : waits) {
    auto& [count, longest] = kinds[wait["for"]];
    ++count;
    longest = std::max(longest, wait["seconds"].get<double>());
  }
  metrics.begin("waiting_clients", "Clients that are waiting now.");
  for (const auto& [kind, found] : kinds) metrics.add(found.first, {label("for", kind)});
  metrics.begin("longest_wait_seconds", "How long the longest of those waits has lasted.");
  for (const auto& [kind, found] : kinds) metrics.add(found.second, {label("for", kind)});
}

}  // namespace

std::string survey_as_metrics(const Json& survey) {
  Metrics metrics(survey["pool"]);
  metrics.single("running", "Whether a controller is serving the pool.", survey["running"] ? 1 : 0);
  metrics.single("verifier_up", "Whether the pool has a verifier that answers.",
                 survey["verifier"] == "up" ? 1 : 0);
  metrics.single("evictions_total", "Writers that were stuck in a change, and lost their leases.",
                 survey["evictions"]);
  if (const Json& evictions = survey["recent_evictions"]; !evictions.empty()) {
    metrics.single("last_eviction_timestamp_seconds", "When the latest was.", evictions[0]["time"]);
  }
  if (!was_answered(survey)) return metrics.text;

  metrics.begin("pool_info", "How the pool is served.");
  metrics.add(
      1, {label("controller", survey["controller"]), label("persistence", survey["persistence"]),
          label("emulated", survey["emulated"])});
  metrics.single("live_copy", "Whether the pool is a copy that was made while it was in use.",
                 survey["live_copy"] ? 1 : 0);
  metrics.single("size_bytes", "Space for files.", survey["bytes_total"]);
  metrics.single("free_bytes", "Free space, with the reserve.", survey["bytes_free"]);
  metrics.begin("device_size_bytes", "Space for files on each device.");
  add_devices(metrics, survey["devices"], "bytes_total");
  metrics.begin("device_free_bytes", "Free space on each device.");
  add_devices(metrics, survey["devices"], "bytes_free");
  metrics.single("clients", "Attached processes.", survey["clients"]);
  add_leases(metrics, survey["processes"]);
  add_waits(metrics, survey["waits"]);
  metrics.single("handoffs_total", "Write leases that ended for another client, or by an exit.",
                 survey["handoffs"]);
  metrics.single("verifications_total", "Verdicts.", survey["verifications"]);
  metrics.single("rollbacks_total", "Verdicts that restored a checkpoint.", survey["rollbacks"]);
  if (const Json& rollbacks = survey["recent_rollbacks"]; !rollbacks.empty()) {
    metrics.single("last_rollback_timestamp_seconds", "When the latest was.", rollbacks[0]["time"]);
  }
  return metrics.text;
}

}  // namespace arckfs_internal::tools
