// The names and files of one writer, which lie among those of the others. The writer enters each
// call's result in the ledger beforehand, so that its successor knows the two states it may find.
#pragma once

#include <functional>
#include <vector>

#include "tests/storm/ledger.h"
#include "tests/support/client.h"
#include "tests/support/seed.h"

namespace arckfs_test {

// Makes the fixed directories, "0", "1" and "2", and the boxes.
void make_directories(const Client& client);
// Opens those, and then the boxes, wherever they are.
std::vector<arck::File> open_directories(const Client& client);

class Estate {
 public:
  Estate(const std::vector<arck::File>& directories, Ledger& ledger, size_t writer);

  // Throws unless the pool holds what was acknowledged, or all of a call that was interrupted.
  // Settles the ledger to whichever it is.
  void check();
  // Makes one random call, or none if the one drawn does not apply.
  void change(Random& random);

 private:
  const Holdings& acknowledged() const { return own_.holdings.at(own_.phase / 2 % 2); }
  const arck::File& directory_of(size_t name) const;
  std::string text_of(size_t name) const;
  std::string box() const;
  std::string spare() const;

  Holdings observe() const;
  void apply(Count what, const Holdings& result, const std::function<void()>& call);

  void create(size_t name);
  void edit(size_t name, Random& random);
  void rename(size_t from, size_t to);
  void link(size_t from, size_t to);
  void unlink(size_t name);
  void move_box(size_t parent);
  void make_or_remove_spare();

  const std::vector<arck::File>& directories_;
  Ledger& ledger_;
  size_t writer_;
  WriterLedger& own_;
};

}  // namespace arckfs_test
