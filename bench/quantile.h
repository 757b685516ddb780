// Medians and percentiles.
#pragma once

#include <algorithm>
#include <vector>

namespace arckfs_internal::bench {

// The sample that so many thousandths of them are below.
template <typename Number>
double quantile(std::vector<Number> samples, int thousandths) {
  const auto nth = samples.begin() + std::ssize(samples) * thousandths / 1000;
  std::ranges::nth_element(samples, nth);
  return static_cast<double>(*nth);
}

double median(const auto& samples) { return quantile(samples, 500); }

}  // namespace arckfs_internal::bench
