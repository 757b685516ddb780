// arckfs-loader: runs a program that the preload cannot reach, or that the kernel cannot read.
//
// An exec comes here with the program's own arguments and environment, and a descriptor for its
// file. The loader maps the program and its ld.so, sets the net, and gives the program the stack
// that the kernel made. From then on it runs only to serve the program's calls.
#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/rseq.h>

#include "frontends/intercept/base/vectors.h"
#include "frontends/intercept/calls/directory.h"
#include "frontends/intercept/exec/environment.h"
#include "frontends/intercept/exec/executable.h"
#include "frontends/intercept/loader/debugger.h"
#include "frontends/intercept/loader/serve.h"
#include "frontends/intercept/loader/signals.h"
#include "frontends/intercept/process/loaded_program.h"
#include "frontends/intercept/start_up.h"

namespace arckfs_internal::preload {
namespace {

[[noreturn]] void refuse_to_run() {
  give_up("arckfs-loader", "this is a part of 'arckfs run', and cannot be run by itself");
}

// Two things that a process has only one of are the program's: the break, and the thread's
// restartable sequence.
void make_way_for_program() {
  constexpr unsigned kLeastSequenceBytes = 32;
  mallopt(M_MMAP_THRESHOLD, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  if (__rseq_size == 0) return;
  kernel(SYS_rseq, to_word(__builtin_thread_pointer()) + __rseq_offset,
         std::max(__rseq_size, kLeastSequenceBytes), RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
}

// The last program has named the loader from the preload's directory.
std::string path_of_preload() {
  std::string_view path = from_word<const char*>(to_word(getauxval(AT_EXECFN)));
  if (!path.ends_with(kLoaderFromPreload)) return {};
  path.remove_suffix(kLoaderFromPreload.size());
  return std::string(path) + "libarckfs-preload.so";
}

Context& start_up(int count, char** arguments) {
  Context* context = nullptr;
  {
    const Section section;
    Settings* const found = take_up_settings(path_of_preload());
    if (found == nullptr) refuse_to_run();
    context = take_context();
    if (context == nullptr) give_up("cannot start", "out of memory");
    context->own_fs = context->thread_state = to_word(__builtin_thread_pointer());
    this_thread.net = Net::kSet;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    find_vector_registers();
    prepare_to_serve();
    enter_context(*context);
    catch_own_signals();
    take_up_inheritance(*found, count, arguments);
  }
  leave_hidden_directory();
  return *context;
}

// The exec has checked the file, but it may have changed since, and it is too late to fail.
MappedImage load(const Executable& file, std::string_view name) {
  if (file.error() < 0) give_up(name, errno_failure(static_cast<int>(-file.error())).cause);
  if (file.format() != frontends::Format::kProgram) give_up(name, "cannot be read as a program");
  Result<MappedImage> image = map_image(file.descriptor(), file.program());
  if (!image.ok()) give_up(name, "cannot be mapped: " + image.failure().cause);
  return *image;
}

const LoadedProgram* describe(const Executable& file, const char* otherwise) {
  constexpr int kOutOfTheWay = 256;  // Shells take numbers up to 255.
  std::string path(PATH_MAX, '\0');
  const long length =
      perform(SYS_readlink, magic_link(file.descriptor()).c_str(), path.data(), path.size());
  const Section section;
  FileRef in_pool = descriptors().get(file.descriptor());
  const bool is_nameless = !in_pool && file.status().st_nlink == 0;
  const long kept =
      is_nameless ? kernel(SYS_fcntl, file.descriptor(), F_DUPFD_CLOEXEC, kOutOfTheWay) : -1;
  return new LoadedProgram{length > 0 ? path.substr(0, length) : otherwise,
                           std::move(in_pool),
                           {file.status().st_dev, file.status().st_ino},
                           static_cast<int>(kept)};
}

void set_auxiliary_value(char** environment, uint64_t type, long value) {
  while (*environment != nullptr) ++environment;
  auto* entry = reinterpret_cast<Elf64_auxv_t*>(environment + 1);
  while (entry->a_type != AT_NULL && entry->a_type != type) ++entry;
  if (entry->a_type == type) entry->a_un.a_val = value;
}

// Returns the address to start at.
long load_program(const ProgramNote& note, char** environment) {
  const Executable file(note.descriptor);
  const MappedImage image = load(file, note.path);
  const frontends::Program& program = file.program();
  loaded_program = describe(file, note.path);
  show_program_to_debugger(loaded_program->path.c_str(), program, image);
  if (program.runs_stack) {
    kernel(SYS_mprotect, to_word(environment) & -kPageBytes, kPageBytes,
           PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN);
  }
  set_auxiliary_value(environment, AT_PHDR, image.at(program.headers));
  set_auxiliary_value(environment, AT_PHNUM, program.header_count);
  set_auxiliary_value(environment, AT_ENTRY, image.at(program.entry));
  set_auxiliary_value(environment, AT_EXECFN, to_word(note.path));
  set_auxiliary_value(environment, AT_BASE, 0);
  if (program.interpreter.empty()) return image.at(program.entry);

  const Executable interpreter(AT_FDCWD, program.interpreter.c_str(), 0);
  const MappedImage interpreters_image = load(interpreter, program.interpreter);
  set_auxiliary_value(environment, AT_BASE, interpreters_image.at(0));
  return interpreters_image.at(interpreter.program().entry);
}

[[noreturn]] void run(int count, char** arguments, char** environment) {
  constexpr long kFirstFlags = 0x202;
  const ProgramNote note = ProgramNote::inherited();
  if (note.descriptor < 0) refuse_to_run();
  reveal_variables(environment);
  make_way_for_program();
  Context& context = start_up(count, arguments);
  context.program.resume = load_program(note, environment);
  context.program.rsp = to_word(arguments - 1);
  context.program.flags = kFirstFlags;
  arckfs_loader_start(&context);
}

}  // namespace
}  // namespace arckfs_internal::preload

int main(int count, char** arguments, char** environment) {
  arckfs_internal::preload::run(count, arguments, environment);
}
