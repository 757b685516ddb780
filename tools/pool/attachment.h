// The command's own hold on a pool, which keeps the verifier running.
#pragma once

#include <arckfs/arckfs.h>

#include <memory>
#include <string>

#include "controller/abi/admission.h"
#include "corestate/base/result.h"

namespace arckfs_internal::tools {

// Failures name the pool.
class Attachment {
 public:
  static Result<Attachment> attach(const std::string& pool,
                                   arckfs_client_standing standing = ARCKFS_NEWCOMER);

  arckfs* get() const { return fs_.get(); }

  // The strings in the result last as long as this attachment.
  Result<arckfs_status> status() const;

 private:
  Attachment(std::string pool, arckfs* fs) : pool_(std::move(pool)), fs_(fs, arckfs_detach) {}

  std::string pool_;
  std::unique_ptr<arckfs, void (*)(arckfs*)> fs_;
};

}  // namespace arckfs_internal::tools
