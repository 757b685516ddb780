// Runs the verifier of one pool, under either controller, until it is told to stop.
#pragma once

#include <csignal>
#include <functional>
#include <string>

#include "controller/core/core.h"
#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::service {

struct Service {
  uint64_t term_ns = ARCKFS_DEFAULT_TERM_NS;
  bool on_demand = false;  // leave when idle, or when another verifier wants the pool
  const volatile sig_atomic_t& interrupted;
  std::function<void()> ready;  // clients can attach
  std::function<void()> alive;  // several times a second, unless the verifier is stuck
};

// hosted_service.cc, kernel_service.cc
Status serve_hosted(const hosted::PoolFile& pool, const Service& service);
Status serve_in_kernel(const hosted::PoolFile& pool, const Service& service);

}  // namespace arckfs_internal::service
