// The counts behind `arckfs run --report`, and their text.
#pragma once

#include <memory>
#include <string>

#include "corestate/base/result.h"
#include "frontends/common/tally.h"

namespace arckfs_internal::tools {

class RunReport {
 public:
  // Any user who knows the path can open the file, so that a descendant may change user. It has a
  // random name, in a directory that only its owner can list.
  static Result<std::unique_ptr<RunReport>> create();
  RunReport(const RunReport&) = delete;
  ~RunReport();

  const std::string& path() const { return path_; }
  // For use before the command runs, since that may truncate the file.
  frontends::Tally& tally() const { return *tally_; }
  // Null if the file is no longer whole.
  std::unique_ptr<frontends::Tally> copy_tally() const;

 private:
  RunReport() = default;

  std::string directory_;
  std::string path_;
  frontends::Tally* tally_ = nullptr;
};

std::string report_text(const frontends::Tally& tally);

}  // namespace arckfs_internal::tools
