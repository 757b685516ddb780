// The counts behind `arckfs run --report`, and their text.
#pragma once

#include <memory>
#include <string>

#include "corestate/result.h"
#include "libfs/preload/tally.h"

namespace arckfs_internal {

class RunReport {
 public:
  // Any user who knows the path can open the file, so that a descendant may change user. It has a
  // random name, in a directory that only its owner can list.
  static Result<std::unique_ptr<RunReport>> create();
  RunReport(const RunReport&) = delete;
  ~RunReport();

  const std::string& path() const { return path_; }
  preload::Tally& tally() const { return *tally_; }
  std::string text() const;

 private:
  RunReport() = default;

  std::string directory_;
  std::string path_;
  preload::Tally* tally_ = nullptr;
};

}  // namespace arckfs_internal
