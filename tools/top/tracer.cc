// Loads the BPF programs, attaches them, and collects their tables. Only this file knows libbpf.
#include "tools/top/tracer.h"

#include <bpf/bpf.h>

#include <vector>

#include "corestate/base/mapping.h"
#include "events.skel.h"

namespace arckfs_internal::tools {
namespace {

// A program, and the counters that it moves.
struct Source {
  bpf_program* program;
  const char* event;
  Counters counters;
};

constexpr Counters kWaits = 1 << TOP_RECALL_WAITS | 1 << TOP_RECALL_WAIT_NS;
constexpr Counters kVerdicts = 1 << TOP_HANDOFFS | 1 << TOP_VERIFICATIONS | 1 << TOP_ROLLBACKS |
                               1 << TOP_VERIFICATION_NS | 1 << TOP_LONGEST_VERIFICATION_NS;

Status read_table(int table, Sample& sample) {
  std::vector<top_key> keys(TOP_TABLE_ENTRIES);
  std::vector<top_tally> values(TOP_TABLE_ENTRIES);
  uint64_t cursor = 0;
  uint32_t count = TOP_TABLE_ENTRIES;
  const int result =
      bpf_map_lookup_batch(table, nullptr, &cursor, keys.data(), values.data(), &count, nullptr);
  if (result != 0 && result != -ENOENT) return system_failure("cannot read a BPF map");
  for (uint32_t i = 0; i < count; ++i) {
    (keys[i].kind == TOP_FILE ? sample.files : sample.processes).emplace(keys[i].number, values[i]);
  }
  return kOk;
}

class BpfTracer final : public Tracer {
 public:
  Status load(const TracedPool& pool) {
    if (events_ == nullptr) return system_failure("cannot open the BPF programs");
    events_->rodata->watched_st_dev = pool.st_dev;
    events_->rodata->watched_device = pool.device.value_or(0);
    if (events::load(events_.get()) != 0) return system_failure("cannot load the BPF programs");

    const auto& programs = events_->progs;
    probes_ = {{programs.probe_call, "call", 1 << TOP_CALLS},
               {programs.probe_read, "read", 1 << TOP_BYTES_READ},
               {programs.probe_write, "write", 1 << TOP_BYTES_WRITTEN}};
    std::vector<Source> tracepoints = {{programs.name_at_exit, "sched_process_exit", 0}};
    if (pool.device) {
      tracepoints.insert(tracepoints.end(),
                         {{programs.module_request, "arckfs_request", 1 << TOP_REQUESTS},
                          {programs.module_fault, "arckfs_fault", 1 << TOP_FAULTS},
                          {programs.module_recall_wait, "arckfs_recall_wait", kWaits},
                          {programs.module_settle, "arckfs_settle", kVerdicts}});
    } else {
      probes_.insert(probes_.end(), {{programs.probe_request, "request", 1 << TOP_REQUESTS},
                                     {programs.probe_recall_wait, "recall_wait", kWaits},
                                     {programs.probe_settle, "settle", kVerdicts}});
    }
    for (const Source& source : tracepoints) {
      if (!keep(source, bpf_program__attach(source.program))) {
        return system_failure(std::string("cannot attach to the tracepoint ") + source.event);
      }
    }
    return kOk;
  }

  Status watch(const std::string& path) override {
    const size_t links_before = links_.size();
    for (const Source& source : probes_) {
      bpf_link* const link = bpf_program__attach_usdt(source.program, -1, path.c_str(), "arckfs",
                                                      source.event, nullptr);
      if (!keep(source, link) && errno != ENOENT && errno != EBADF) {  // EBADF: it is not ELF
        return system_failure(path + ": cannot attach to the probe " + source.event);
      }
    }
    if (links_.size() == links_before) return Failure{ENOENT, path + ": it has no ArckFS probes"};
    return kOk;
  }

  // The kernel returns from the update only once no program is still using the old table.
  Result<Sample> take_sample() override {
    const uint32_t place = 0;
    const int empty = bpf_map_create(BPF_MAP_TYPE_HASH, "arckfs_top", sizeof(top_key),
                                     sizeof(top_tally), TOP_TABLE_ENTRIES, nullptr);
    const Descriptor old = std::exchange(table_, Descriptor(empty));
    if (empty < 0 ||
        bpf_map_update_elem(bpf_map__fd(events_->maps.tables), &place, &empty, BPF_ANY) != 0) {
      return system_failure("cannot make a BPF map");
    }
    Sample sample{
        {}, {}, __atomic_exchange_n(&events_->bss->dropped_events, 0, __ATOMIC_RELAXED), measured_};
    if (!old.valid()) return sample;
    if (Status read = read_table(old.get(), sample); !read.ok()) return read.failure();
    return sample;
  }

 private:
  bool keep(const Source& source, bpf_link* link) {
    if (link == nullptr) return false;
    links_.emplace_back(link, bpf_link__destroy);
    measured_ |= source.counters;
    return true;
  }

  const std::unique_ptr<events, void (*)(events*)> events_{events::open(), events::destroy};
  std::vector<Source> probes_;
  std::vector<std::unique_ptr<bpf_link, int (*)(bpf_link*)>> links_;
  Descriptor table_;
  Counters measured_;
};

Result<std::unique_ptr<Tracer>> start(const TracedPool& pool) {
  libbpf_set_print(nullptr);  // it warns of every probe that a file lacks
  auto tracer = std::make_unique<BpfTracer>();
  if (Status loaded = tracer->load(pool); !loaded.ok()) return loaded.failure();
  return std::unique_ptr<Tracer>(std::move(tracer));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const StartTracer arckfs_start_tracer = start;

}  // namespace arckfs_internal::tools
