// Programs in the pool, and static ones, run as the kernel would run them. The rest of this suite
// is run under the loader too, and covers their calls.
#include <elf.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr const char* kStaticProgram = HELPERS "/loaded-static";
constexpr const char* kNeedingProgram = HELPERS "/loaded-needing";

void install_program(const std::string& path, const std::string& bytes, mode_t mode = 0755) {
  unlink(path.c_str());
  close(create(path, bytes));
  chmod(path.c_str(), mode);
}

// Zero if it ran and succeeded; otherwise the exec's error.
int error_of_running(const std::string& path) {
  const std::array<const char*, 4> all{"name", "append", "log", nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, path.c_str(), nullptr, nullptr,
                                const_cast<char* const*>(all.data()), environ);
  return error != 0 ? error : wait_for(child);
}

#define EXPECT_RUNNING(path, code) EXPECT_EQ(error_name(error_of_running(path)), error_name(code))

template <typename Change>
std::string with_first_segment(std::string bytes, uint32_t type, Change change) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(bytes.data());
  auto* segment = reinterpret_cast<Elf64_Phdr*>(&bytes[header->e_phoff]);
  while (segment->p_type != type) ++segment;
  change(bytes, *segment);
  return bytes;
}

std::string with_interpreter(const std::string& bytes, const std::string& path) {
  return with_first_segment(bytes, PT_INTERP, [&](std::string& file, Elf64_Phdr& segment) {
    std::strncpy(&file[segment.p_offset], path.c_str(), segment.p_filesz);
  });
}

LOADER_TEST(Loader, AStaticProgramOfTheHostUsesThePool) {
  EXPECT_RUNNING(kStaticProgram, 0);
  EXPECT_EQ(contents_of("log"), "x");
  const std::string path = std::filesystem::canonical(kStaticProgram);
  EXPECT_EQ(output_of(kStaticProgram),
            kStaticProgram + (" " + (kStaticProgram + (" loaded-static " + path + " 0\n"))));
}

LOADER_TEST(Loader, AProgramKnowsItsOwnNameAndFile) {
  install_program("real", contents_of(kStaticProgram));
  std::filesystem::create_symlink("real", "link");
  EXPECT_EQ(output_of("bash -c 'exec -a first ./link'").substr(0, 6), "first ");
  EXPECT_EQ(output_of("./link"), "./link ./link link " + in_pool("real") + " 0\n");
  EXPECT_EQ(output_of("./real move new; mv new real"), "moved ./real real " + in_pool("new 0\n"));
  EXPECT_EQ(output_of("./link again"), "again /proc/self/exe exe " + in_pool("real") + " 0\n");
}

LOADER_TEST(Loader, AProgramWithNoNameRunsItselfAgainOrFails) {
  install_program("p", contents_of(kStaticProgram));
  EXPECT_EQ(output_of("./p vanish"), "again /proc/self/exe exe " + in_pool("p (deleted) 0\n"));
  const int memory = memfd_create("p", 0);
  put(memory, contents_of(kStaticProgram));
  EXPECT_EQ(output_of("/dev/fd/" + std::to_string(memory) + " again"),
            "again /proc/self/exe exe /memfd:p (deleted) 0\n");
  install_program(on_host("p"), contents_of(kStaticProgram));
  EXPECT_EQ(output_of("../p vanish || echo failed"), "failed\n");
}

LOADER_TEST(Loader, ChildrenMayShareMemory) {
  EXPECT_EQ(output_of(std::string(kStaticProgram) + " share"), "1\n");
}

LOADER_TEST(Loader, AProgramThatCannotBeExaminedIsNotRunUnseen) {
  const rlimit few{16, 16};
  setrlimit(RLIMIT_NOFILE, &few);
  while (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0) continue;
  EXPECT_ERRNO(execl(kStaticProgram, "p", "abort", nullptr), EMFILE);
}

LOADER_TEST(Loader, LibrariesComeFromBesideTheProgramOrFromAPath) {
  std::filesystem::create_directory("bin");
  install_program("bin/p", contents_of(kNeedingProgram));
  EXPECT_NE(output_of("bin/p 2>&1").find("libneeded.so: cannot open"), std::string::npos);
  install_program("bin/libneeded.so", contents_of(HELPERS "/libneeded.so"));
  EXPECT_EQ(output_of("bin/p"), "bin/p bin/p p " + in_pool("bin/p") + " 1\n");
  EXPECT_NE(output_of("ldd bin/p").find(in_pool("bin/libneeded.so")), std::string::npos);

  install_program(on_host("p"), contents_of(kNeedingProgram));
  for (const std::string& setting :
       {"LD_LIBRARY_PATH=/nowhere:" + in_pool("bin"), std::string("LD_LIBRARY_PATH=bin"),
        "LD_PRELOAD=" + in_pool("bin/libneeded.so")}) {
    EXPECT_TRUE(output_of(setting + " ../p").ends_with(" 1\n")) << setting;
  }
}

LOADER_TEST(Loader, ADescriptorIsEnough) {
  install_program("p", contents_of(kStaticProgram));
  const int directory = open(".", O_PATH | O_CLOEXEC);
  const int file = open("p", O_PATH | O_CLOEXEC);
  const std::array<const char*, 4> words{"p", "append", "log", nullptr};
  auto* const arguments = const_cast<char* const*>(words.data());
  pid_t child = fork();
  if (child == 0) _exit(execveat(directory, "p", arguments, environ, 0));
  EXPECT_EQ(wait_for(child), 0);
  unlink("p");
  child = fork();
  if (child == 0) _exit(fexecve(file, arguments, environ));
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_EQ(contents_of("log"), "xx");
}

LOADER_TEST(Loader, AnyScriptMayHaveItsInterpreterInThePool) {
  install_program("shell", contents_of("/bin/sh"));
  for (const std::string& script : {in_pool("script"), on_host("script")}) {
    install_program(script, "#!" + in_pool("shell") + "\nread -r name </proc/$$/comm; echo $name");
    EXPECT_EQ(output_of(script), "script\n");
  }
}

LOADER_TEST(Loader, TheEnvironmentIsTheProgramsAlone) {
  install_program("env", contents_of("/usr/bin/env"));
  const std::string shown = output_of("LD_BIND_NOW=1 GLIBC_TUNABLES=x=1 ./env");
  EXPECT_NE(shown.find("LD_BIND_NOW=1\n"), shown.npos);
  EXPECT_NE(shown.find("GLIBC_TUNABLES=x=1\n"), shown.npos);
  EXPECT_EQ(output_of("LD_TRACE_LOADED_OBJECTS=1 ./env | grep -c libc.so"), "1\n");
  EXPECT_EQ(output_of("./env -i /bin/sh -c 'echo kept >f; /bin/cat f'"), "kept\n");
}

LOADER_TEST(Loader, AFailedExecGivesLinuxsError) {
  const std::string good = contents_of("/bin/true");
  const auto expect = [](const std::string& bytes, int code, mode_t mode = 0755) {
    install_program("p", bytes, mode);
    EXPECT_RUNNING("./p", code);
  };
  const int lowest_free = dup(0);
  close(lowest_free);
  expect(good, 0);
  expect(good, EACCES, 0644);
  expect("", ENOEXEC);
  expect("true\n", ENOEXEC);
  for (const size_t bytes : {4, 64, 200, 5000}) expect(good.substr(0, bytes), ENOEXEC);
  for (const size_t field :
       {offsetof(Elf64_Ehdr, e_type), offsetof(Elf64_Ehdr, e_machine),
        offsetof(Elf64_Ehdr, e_phentsize), offsetof(Elf64_Ehdr, e_phoff) + 7}) {
    expect(std::string(good).replace(field, 1, "\x7f"), ENOEXEC);
  }
  expect(with_first_segment(good, PT_LOAD, [](auto&, auto& part) { part.p_memsz = -4096; }),
         ENOEXEC);
  expect(with_first_segment(good, PT_LOAD, [](auto&, auto& part) { ++part.p_offset; }), ENOEXEC);
  expect(with_first_segment(good, PT_INTERP, [](auto&, auto& part) { --part.p_filesz; }), ENOEXEC);
  expect(with_interpreter(good, "/nowhere"), ENOENT);
  expect(with_interpreter(good, "/etc/passwd"), EACCES);
  install_program("junk", std::string(100, 'x'));
  expect(with_interpreter(good, "junk"), ELIBBAD);
  EXPECT_RUNNING(in_pool(), EACCES);
  EXPECT_RUNNING("./p/p", ENOTDIR);
  EXPECT_ERRNO(execve(kStaticProgram, reinterpret_cast<char**>(1 << 20), environ), EFAULT);
  EXPECT_EQ(dup(0), lowest_free);
}

LOADER_TEST(Loader, AProgramAndItsWritersKeepEachOtherOut) {
  install_program("p", contents_of(kStaticProgram));
  const int writer = open("p", O_WRONLY | O_CLOEXEC);
  EXPECT_RUNNING("./p", ETXTBSY);
  close(writer);

  FILE* const running = popen("exec ./p wait >started", "w");
  wait_until([] { return access("started", F_OK) == 0 && !contents_of("started").empty(); });
  EXPECT_ERRNO(open("p", O_WRONLY), ETXTBSY);
  EXPECT_ERRNO(truncate("p", 0), ETXTBSY);
  EXPECT_EQ(pclose(running), 0);
  EXPECT_WORKS(truncate("p", 0));
}

LOADER_TEST(Loader, AStaticProgramRunsInARootThatLacksTheLoader) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  char root[] = "/tmp/arckfs-test-XXXXXX";  // /dev/shm may forbid execution
  ASSERT_NE(mkdtemp(root), nullptr);
  install_program(std::string(root) + "/p", contents_of(kStaticProgram));
  EXPECT_EQ(output_of("cd /; chroot " + std::string(root) + " /p wait </dev/null 2>&1"),
            "waiting\n");
  std::filesystem::remove_all(root);
}

LOADER_TEST(Loader, WithoutTheNetItIsSaidWhatWillNotWork) {
  EXPECT_NE(output_of("ARCKFS_NET=0 " + std::string(kStaticProgram) + " append log 2>&1")
                .find("so it may not see the pool"),
            std::string::npos);
  install_program("p", contents_of(kStaticProgram));
  EXPECT_NE(output_of("ARCKFS_NET=0 ./p 2>&1").find("the net, which is turned off"),
            std::string::npos);
}

}  // namespace
}  // namespace arckfs_test
