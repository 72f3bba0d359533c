// Runs a GoogleTest program on every rank of a job. It fails if a test fails on any rank.

#include <gmock/gmock.h>

#include "kernels/base/format.h"
#include "kernels/mpi/cluster.h"
#include "kernels/mpi/runtime.h"

namespace {

class FailurePrinter : public testing::EmptyTestEventListener {
 public:
  explicit FailurePrinter(int rank) : rank_(rank) {}

 private:
  void OnTestStart(const testing::TestInfo& test) override {
    test_ = fmt::format("{}.{}", test.test_suite_name(), test.name());
  }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    fmt::print(stderr, "{}:{}: {} failed on rank {}\n{}\n",
               result.file_name() != nullptr ? result.file_name() : "", result.line_number(), test_,
               rank_, result.message());
  }

  int rank_;
  std::string test_;
};

}  // namespace

int main(int argc, char** argv) {
  using lockstep::ExitCode;
  testing::InitGoogleMock(&argc, argv);
  return lockstep::mpi::run_ranks(argv[0], [] {
    if (const int rank = lockstep::mpi::Cluster().world().rank(); rank > 0) {
      auto& listeners = testing::UnitTest::GetInstance()->listeners();
      delete listeners.Release(listeners.default_result_printer());
      listeners.Append(new FailurePrinter(rank));
    }
    return RUN_ALL_TESTS() == 0 ? ExitCode::finished : ExitCode::failure;
  });
}
