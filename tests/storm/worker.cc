// What writers and readers do at each step.
#include "tests/storm/worker.h"

#include <unistd.h>

#include <iostream>

#include "tests/storm/estate.h"
#include "tests/storm/shared_files.h"
#include "tests/storm/sheets.h"

namespace arckfs_test {
namespace {

void write_step(SharedFiles& shared, Estate& estate, size_t writer, Random& random) {
  const uint64_t choice = random.below(100);
  if (choice < 12) return shared.overwrite(writer);
  if (choice < 26) return shared.append(writer);
  if (choice < 35) return shared.publish(writer);
  if (choice < 36) return estate.check();
  if (choice < 39) return shared.peek_at_region(writer);
  if (choice < 41) return shared.toggle_mapping(writer);
  estate.change(random);
}

// Takes leases from the writers. A name may be gone by the time that it is opened.
void browse(const arck::File& directory) {
  for (const std::string& name : names_in(directory)) {
    const auto file = directory.open(name, O_RDONLY);
    if (file.error() != ENOENT && S_ISREG(file->stat()->st_mode)) contents(file.value());
  }
}

void read_step(SharedFiles& shared, const std::vector<arck::File>& directories, Random& random) {
  const uint64_t choice = random.below(10);
  if (choice < 2) return shared.check_region(random.below(kWriters));
  if (choice < 4) return shared.peek_at_region(random.below(kWriters));
  if (choice < 5) return shared.peek_at_edition(random.below(kWriters));
  if (choice < 6) return shared.check_edition(random.below(kWriters));
  if (choice < 7) return shared.get_edition(random.below(kWriters));
  if (choice < 9) return shared.check_log();
  browse(directories.at(random.below(kDirectories)));
}

void play_role(const Client& client, Ledger& ledger, size_t role, Random& random) {
  const std::vector<arck::File> directories = open_directories(client);
  SharedFiles shared(client, ledger);
  if (role >= kWriters) {
    for (; !ledger.over; ++ledger.steps.at(role)) {
      if (ledger.has_sheets && random.one_in(20)) {
        glance_at_sheet(client, ledger, random.below(kWriters), random);
      }
      read_step(shared, directories, random);
      ledger.count(Count::kCheck);
    }
    return;
  }
  Estate estate(directories, ledger, role);
  estate.check();
  shared.check_region(role);
  if (ledger.has_sheets) check_sheet(client, ledger, role);
  for (; !ledger.over; ++ledger.steps.at(role)) {
    if (ledger.must_stamp.at(role).exchange(false)) stamp_sheet(client, ledger, role);
    write_step(shared, estate, role, random);
  }
}

}  // namespace

void prepare_pool(const TempPool& pool) {
  const Client client(pool);
  make_directories(client);
  SharedFiles::set_up(client);
}

void work(const TempPool& pool, Ledger& ledger, size_t role, uint64_t seed) {
  const Client client =
      client_on(role % 2 == 0 ? "arckfs" : "fpfs", pool, 0, ledger.members.at(role) ? "storm" : "");
  Random random(seed);
  try {
    play_role(client, ledger, role, random);
  } catch (const std::exception& error) {
    // Not after detaching, which may wait for a stopped process: a kill would hide the failure.
    std::cerr << "worker " << role << ": " << error.what() << '\n';
    _exit(1);
  }
}

void audit(const TempPool& pool, Ledger& ledger) {
  const Client client(pool);
  Names names{"0", "1", "2", "log", "regions"};
  for (size_t writer = 0; ledger.has_sheets && writer < kWriters; ++writer) {
    names.push_back(sheet_of(writer));
    check_sheet(client, ledger, writer);
  }
  promise(client.list("/") == names, "the root's names changed");
  const std::vector<arck::File> directories = open_directories(client);
  SharedFiles shared(client, ledger);
  shared.check_log();
  for (size_t writer = 0; writer < kWriters; ++writer) {
    shared.check_region(writer);
    shared.check_edition(writer);
    Estate(directories, ledger, writer).check();
  }
}

}  // namespace arckfs_test
