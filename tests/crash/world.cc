// Sets up the clients, and records a workload one operation at a time.
#include "tests/crash/world.h"

namespace arckfs_test {
namespace {

void check_mapping(const World::Mapped& mapped) {
  for (size_t index = 0; index < mapped.pages.size(); ++index) {
    const auto page = mapped.inode->pages.find(index);
    std::string bytes = page != mapped.inode->pages.end() ? page->second : "";
    bytes.resize(kPageBytes);
    if (bytes != std::string_view(mapped.pages[index], kPageBytes)) {
      throw Violation("a mapping differs from its file in page " + std::to_string(index));
    }
  }
}

}  // namespace

std::unique_ptr<Rig> recover(Memory& memory) {
  memory.record_next();
  arckfs_internal::Result<std::unique_ptr<Rig>> rig = Rig::open(memory.bytes());
  if (!rig.ok()) throw Violation("recovery failed: " + rig.failure().cause);
  return std::move(*rig);
}

Process::Process(Memory& memory, Rig& rig, uid_t user, const char* trust_group)
    : uid(user), recorder(memory.record_next()) {
  fs_.reset(rig.attach(user, user, trust_group));
  must(arckfs_root(fs(), &root_), "open the root");
}

World::World(Memory& pool)
    : memory(pool),
      rig(recover(pool)),
      verifier(arckfs_internal::Medium::next_recorder),
      caller(std::make_unique<Process>(pool, *rig, 0)),
      other(std::make_unique<Process>(pool, *rig, 0)) {}

void World::agree(bool should_succeed, int64_t result) {
  if (should_succeed) {
    must(result, "the call failed");
  } else if (result >= 0) {
    throw Violation("the call should have failed");
  }
}

void World::check_views() const {
  for (const Peeked& peeked : snapshots) {
    if (peeked.snapshot.text() != peeked.bytes) throw Violation("a snapshot changed");
  }
  for (const auto& [name, mapping] : mapped) check_mapping(mapping);
}

History record(Memory& memory, const Workload& workload) {
  History history;
  const Excursion excursion(memory);
  memory.trace_into(&history.trace);
  int64_t seconds = 0;
  set_file_time(seconds);
  World world(memory);
  const auto run = [&](const Operation& operation) {
    set_file_time(++seconds);
    world.also_allowed.clear();
    world.sighting.reset();
    world.stored_to_a_mapping = false;
    try {
      operation.run(world);
      world.check_views();
    } catch (const Violation& violation) {
      throw Violation("with no cut, in " + operation.text + ": " + violation.what());
    }
  };

  for (const Operation& operation : workload.setup) run(operation);
  history.setup_end = history.trace.size();
  for (const Operation& operation : workload.explored) {
    Tree before = world.model.tree();
    run(operation);
    memory.check_all_recorded();
    const Tree after = world.model.tree();
    std::vector<Tree> allowed = world.also_allowed;
    allowed.push_back(std::move(before));
    allowed.push_back(after);
    for (Tree& tree : allowed) tree.mtimes.clear();  // they may lag, or lead, until it returns
    if (const auto& sighting = world.sighting) {
      Stretch unseen{&operation, sighting->events, allowed, {}};
      std::erase_if(allowed, [&](const Tree& tree) {
        return file_at(tree, sighting->path) != file_at(after, sighting->path);
      });
      unseen.afterwards = allowed;
      history.stretches.push_back(std::move(unseen));
    }
    history.stretches.push_back({&operation,
                                 history.trace.size(),
                                 std::move(allowed),
                                 {after},
                                 !world.stored_to_a_mapping});
  }
  memory.trace_into(nullptr);
  return history;
}

}  // namespace arckfs_test
