#include "tests/crash/evictor.h"

#include <absl/strings/str_cat.h>
#include <sys/wait.h>

#include "tests/crash/operations.h"
#include "tests/crash/stepper.h"
#include "tests/rig/insides.h"
#include "tests/support/child.h"

namespace arckfs_test {
namespace {

using Meanwhile = std::function<void(World&, const Process&)>;

constexpr int64_t kTimeOfCall = 1'000'000;

Tree without_times(Tree tree) {
  tree.mtimes.clear();
  return tree;
}

// What the model does not know: which times the operation has moved, and each file's pages.
std::string footprint(const Process& process, const Tree& tree) {
  std::string text;
  for (const auto& [path, file] : tree.files) {
    struct stat info {};
    must(arckfs_stat(process.root(), path.c_str(), &info, AT_SYMLINK_NOFOLLOW), "stat", path);
    absl::StrAppend(&text, brief(path), ":", info.st_blocks,
                    info.st_mtim.tv_sec >= kTimeOfCall ? ",modified" : "",
                    info.st_ctim.tv_sec >= kTimeOfCall ? ",changed " : " ");
  }
  return text;
}

// Words that look like page numbers, sizes and entries, among others.
std::array<char, kPageBytes> garbage(Random& random) {
  std::array<uint64_t, kPageBytes / 8> words{};
  const uint64_t mask = random.pick<uint64_t>({0, 0xfff, 0xfff'00000fff, UINT64_MAX});
  for (uint64_t& word : words) word = random.next() & mask;
  return std::bit_cast<std::array<char, kPageBytes>>(words);
}

}  // namespace

// One run of an operation, and the copies that it forks.
class Evictor::Trial {
 public:
  Trial(Evictor& evictor, World& world, const Meanwhile& meanwhile)
      : evictor_(evictor), world_(world), meanwhile_(meanwhile) {}

  void run(const Operation& operation) {
    set_file_time(kTimeOfCall);
    if (become_copy("with no eviction")) finish_copy([&] { operation.run(world_); });
    footprint_ = report_->text.data();
    try {
      Stepper stepper(world_, [&](const Step& step) { visit(stepper, step); });
      operation.run(world_);
    } catch (const Violation& violation) {
      if (is_copy_) end_copy(violation.what(), 1);
      throw;
    }
    if (is_copy_) finish_copy([] {});
    if (!complaint_.empty()) throw Violation(complaint_);
  }

 private:
  // What a copy of the world says as it ends.
  struct Report {
    std::array<char, 1 << 16> text;  // its complaint, or else its footprint
    bool had_happened;
    bool had_not_happened;
  };

  // The original waits for the copy, and gets false.
  bool become_copy(const std::string& which) {
    constexpr unsigned kHungSeconds = 120;
    // The library keeps a snapshot that has addresses of its own from a child.
    for (const World::Peeked& peeked : world_.snapshots) {
      const auto start = reinterpret_cast<uintptr_t>(peeked.snapshot.text().data()) & -kPageBytes;
      ARCKFS_CHECK(madvise(reinterpret_cast<void*>(start), kPageBytes, MADV_DOFORK) == 0);
    }
    const pid_t copy = fork();
    ARCKFS_CHECK(copy >= 0);
    if (copy == 0) {
      alarm(kHungSeconds);
      hurry_the_clock(50);
      world_.rig->patience_ns = 100 * uint64_t{ARCKFS_DEFAULT_TERM_NS};
      return is_copy_ = true;
    }
    int status = 0;
    ARCKFS_CHECK(waitpid(copy, &status, 0) == copy);
    if (status != 0) {
      complaint_ =
          which + ": " + (WIFEXITED(status) ? report_->text.data() : sigdescr_np(WTERMSIG(status)));
    }
    return false;
  }

  [[noreturn]] void end_copy(std::string_view text, int status) const {
    report_->text[text.copy(report_->text.data(), report_->text.size() - 1)] = '\0';
    _exit(status);
  }

  void visit(Stepper& stepper, const Step& step) {
    constexpr int kAlwaysTried = 2;
    ++steps_;
    const int visits = ++visits_[{step.kind, step.instruction, step.worker.deciding}];
    if (!complaint_.empty() ||
        (visits > kAlwaysTried && !evictor_.random_.one_in(evictor_.odds_))) {
      return;
    }
    const std::array<char, kPageBytes> scratch = garbage(evictor_.random_);
    if (!become_copy(absl::StrCat("evicted at step ", steps_, ", of kind ", step.kind))) {
      evictor_.before += report_->had_not_happened ? 1 : 0;
      evictor_.after += report_->had_happened ? 1 : 0;
      return;
    }
    try {
      evict();
    } catch (const Violation& violation) {
      end_copy(violation.what(), 1);
    }
    set_file_time(kTimeOfCall + 1);
    stepper.cut_off(scratch);
  }

  // A change under the grant keeps nobody from a file, so the rival also asks for the whole pool.
  void evict() {
    const arckfs_control& control = world_.caller->fs()->client()->control;
    found_ = rival_.read_tree();
    for (int tries = 0; control.evicted == 0; ++tries) {
      if (tries == 100) throw Violation("the caller is never evicted");
      arckfs_request request = arckfs_internal::libfs::new_request(ARCKFS_OP_GRANT);
      request.grant.purpose = ARCKFS_TO_GROW;
      request.grant.need = world_.rig->tables().end;
      arckfs_reply reply;
      std::ignore = arckfs_internal::libfs::Call(*rival_.fs()->client()).request(request, reply);
    }
    if (meanwhile_) meanwhile_(world_, rival_);
  }

  template <typename Rest>
  [[noreturn]] void finish_copy(Rest rest) {
    try {
      rest();
      world_.check_views();
      const Tree tree = check_tree(*world_.caller, "the caller");
      check_tree(rival_, "the rival");
      const std::string left = footprint(rival_, tree);
      if (found_) check_eviction(tree, left);
      carry_on();
      end_copy(left, 0);
    } catch (const Violation& violation) {
      end_copy(violation.what(), 1);
    }
  }

  Tree check_tree(const Process& process, const std::string& who) const {
    Tree tree = process.read_tree();
    const std::string wrong = differences(without_times(world_.model.tree()), tree);
    if (!wrong.empty()) throw Violation(who + " sees another tree:\n" + wrong);
    return tree;
  }

  void check_eviction(const Tree& tree, const std::string& left) const {
    const auto is_found = [&](const Tree& state) { return matches(without_times(state), *found_); };
    const bool is_old = is_found(initial_) || std::ranges::any_of(world_.also_allowed, is_found);
    const bool is_new = is_found(tree);
    if (!is_old && !is_new) {
      throw Violation("the rival found part of the change:\n" +
                      differences(without_times(tree), *found_));
    }
    report_->had_happened = !is_old;
    report_->had_not_happened = !is_new;
    // The clock has moved since the eviction.
    if (!is_old && tree.mtimes != found_->mtimes) {
      throw Violation("the change was made twice:\n" + differences(*found_, tree));
    }
    // A write of bytes that the file shows already is done once a rival has moved the offset past
    // it.
    const bool was_passed = meanwhile_ && is_old && is_new;
    if (left != footprint_ && !was_passed) {
      throw Violation("it left\n  " + left + "\nin place of\n  " + footprint_);
    }
  }

  // Whatever the caller wrongly remembers would show here.
  void carry_on() {
    for (const Operation& operation :
         {op::create("afterwards"), op::write("afterwards", 10, 8 * kPageBytes),
          op::rename("afterwards", "later"), op::append("f", kPageBytes), op::hand_off(),
          op::detach(), op::change_places(), op::detach()}) {
      operation.run(world_);
    }
    const arckfs_internal::admin::FsckReport report = world_.rig->fsck();
    if (report.problem_count != 0) throw Violation("fsck found: " + report.problems.front());
  }

  Evictor& evictor_;
  World& world_;
  const Meanwhile& meanwhile_;
  const Process rival_{world_.memory, *world_.rig, 0};
  const Tree initial_ = world_.model.tree();
  const Shared<Report> report_;
  std::string footprint_;
  std::string complaint_;
  uint64_t steps_ = 0;
  std::map<std::tuple<Step::Kind, uintptr_t, uint64_t>, int> visits_;

  bool is_copy_ = false;
  std::optional<Tree> found_;  // by the rival
};

Operation Evictor::at_each_step(const Operation& operation, const Meanwhile& meanwhile) {
  return {operation.text,
          [=, this](World& world) { Trial(*this, world, meanwhile).run(operation); },
          operation.label};
}

}  // namespace arckfs_test
