// The reserve must cover the checkpoint of the largest file, whoever made that large.
#include <gtest/gtest.h>

#include "tests/attacks/scene.h"

namespace arckfs_test {
namespace {

TEST(Reserve, CountsADirectoryThatOnlyTheVerifierHasGrown) {
  Scene scene;
  const arck::File& root = scene.attacker->root;
  root.mkdir("mine/links").value();
  for (int number = 0; number < 500; ++number) {
    root.link("other/file", root, "mine/links/" + kLongName + std::to_string(number)).value();
  }
  const uint32_t pages = arckfs_inode(&scene.tables(), scene.number("mine/links"))->metadata_pages;
  EXPECT_GT(pages, 30U);
  EXPECT_EQ(scene.tables().state->largest, pages);
}

}  // namespace
}  // namespace arckfs_test
