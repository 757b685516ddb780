// A client with a bug: it scribbles on a directory that it holds, for the verifier to catch.
//
//     arckfs-vandal POOL DIRECTORY
#include <cstdio>

#include "corestate/views/directory.h"
#include "libfs/attachment/attachment.h"
#include "libfs/client/write_scope.h"

namespace arckfs_internal::libfs {
namespace {

Outcome put_slash_in_a_name(Call& call, Node& directory) {
  return FileScope::of(call, directory, [&](const FileScope& scope) {
    const Record victim =
        DirectoryView(call.pool, directory.inode).find_if([](Record) { return true; });
    if (!victim) return fail(ENOENT);
    if (scope.lease().copies_on_write()) return fail(EFBIG);  // its pages have no checkpoint
    scope.medium().store(victim.line->name[0], '/');
    scope.medium().fence();
    return kDone;
  });
}

int vandalise(arckfs* fs, const char* path) {
  arckfs_file* root = nullptr;
  arckfs_file* directory = nullptr;
  int error = arckfs_root(fs, &root);
  if (error == 0) error = arckfs_open(root, path, O_RDONLY | O_DIRECTORY, 0, &directory);
  if (error == 0) error = with_node(directory, put_slash_in_a_name);
  if (error != 0) {
    std::fprintf(stderr, "arckfs-vandal: found no name to damage: %s\n", std::strerror(-error));
    return EXIT_FAILURE;
  }
  std::puts("vandal: stored a '/' into a name, in a directory that I hold the write lease on");

  error = arckfs_commit(directory);
  arckfs_status status{};
  status.size = sizeof status;
  if (error != -EUCLEAN || arckfs_get_status(fs, &status) != 0) {
    std::fprintf(stderr, "arckfs-vandal: expected EUCLEAN, got: %s\n", std::strerror(-error));
    return EXIT_FAILURE;
  }
  std::printf("vandal: the verifier rolled that back (%s), and I got EUCLEAN\n",
              status.rollback_rule);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace arckfs_internal::libfs

int main(int argc, char** argv) {
  arckfs* fs = nullptr;
  if (argc != 3 || arckfs_attach(argv[1], nullptr, &fs) != 0) {
    std::fprintf(stderr, "arckfs-vandal: %s\n",
                 argc != 3 ? "needs a pool and a directory in it" : arckfs_attach_error());
    return EXIT_FAILURE;
  }
  const int status = arckfs_internal::libfs::vandalise(fs, argv[2]);
  arckfs_detach(fs);
  return status;
}
