// Prints the exceptions of failed attaches, each of which has been followed by others.
#include <arckfs/arckfs.hpp>
#include <iostream>

namespace {

void print_exception(const arck::Result<arck::Pool>& pool) {
  try {
    pool.value();
  } catch (const std::system_error& error) {
    std::cout << error.code().value() << ' ' << error.what() << '\n';
  }
}

}  // namespace

int main() {
  const arck::Result<arck::Pool> first = arck::Pool::attach("first");
  const arck::Result<arck::Pool> second = arck::Pool::attach("/");
  print_exception(first);
  print_exception(second);
  // A cause that is no longer known must not be replaced by another pool's.
  for (int i = 0; i < 100; ++i) static_cast<void>(arck::Pool::attach("later"));
  print_exception(first);
}
