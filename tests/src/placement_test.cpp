#include "src/doctor/placement.h"

#include <gmock/gmock.h>

#include <numeric>

#include "src/support/number_runs.h"

namespace lockstep::doctor {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Four ranks on each host, with `cores` of their own each.
std::vector<Place> allocation(int hosts, int cores, const std::string& device = "cpu") {
  std::vector<Place> places(
      4 * hosts,
      {.device = device, .model = "X", .threads = 1, .own_cores = 8, .loader_threads = 8});
  for (int rank = 0; rank < std::ssize(places); ++rank) {
    Place& place = places[rank];
    place.node = rank / 4;
    place.host = "n" + std::to_string(place.node);
    place.cores.resize(cores);
    std::iota(place.cores.begin(), place.cores.end(), rank % 4 * cores);
  }
  return places;
}

std::vector<std::string> warnings(const std::vector<Place>& places) {
  std::vector<std::string> messages;
  for (const Finding& finding : judge_placement(places)) {
    if (finding.status != Status::ok) messages.push_back(finding.message);
  }
  return messages;
}

auto one_with(const char* who, const char* remedy) {
  return ElementsAre(AllOf(HasSubstr(who), HasSubstr(remedy)));
}

TEST(Placement, BoundOrUnboundRanksWithACoreEachAreFine) {
  std::vector<Place> places = allocation(2, 1);
  EXPECT_THAT(warnings(places), IsEmpty());
  for (Place& place : places) place.cores = {0, 1, 2, 3};
  EXPECT_THAT(warnings(places), IsEmpty());
}

TEST(Placement, RanksOnOneCoreAreNamed) {
  std::vector<Place> places = allocation(2, 1);
  places[7].cores = places[5].cores;
  EXPECT_THAT(warnings(places), one_with("ranks 5,7 on n1: less than a core", "--cpus-per-task"));
  places = allocation(1, 1);
  places[0].shares_computer = true;
  EXPECT_THAT(warnings(places), one_with("one computer", "fewer ranks"));
}

TEST(Placement, IdleCoresCountWhereTheyWouldHelp) {
  const auto with_idle = [](int idle, std::vector<Place> places) {
    for (Place& place : places) place.idle_cores = idle;
    return warnings(places);
  };
  EXPECT_THAT(with_idle(3, allocation(1, 1)), IsEmpty());
  EXPECT_THAT(with_idle(32, allocation(1, 8)), one_with("ranks 0-3", "--bind-to none"));
  EXPECT_THAT(with_idle(32, allocation(1, 8, "cuda")), IsEmpty());
  EXPECT_THAT(with_idle(60, allocation(1, 1, "cuda")), one_with("idle", "--bind-to none"));
}

TEST(Placement, ThreadsGpusAndNodes) {
  std::vector<Place> places = allocation(2, 2);
  places[0].threads = 2;
  places[1].threads = 3;
  EXPECT_THAT(warnings(places), one_with("rank 1 on n0", "--threads"));
  places = allocation(2, 2, "cuda");
  places[4].shares_gpu = places[5].shares_gpu = true;
  EXPECT_THAT(warnings(places), one_with("ranks 4-5 on n1", "one rank for each GPU"));
  places = allocation(2, 2, "cuda");
  places[6].model = "Y";
  EXPECT_THAT(warnings(places), one_with("rank 6 on n1: Y", "one kind"));
  places = allocation(2, 2);
  places.pop_back();
  EXPECT_THAT(warnings(places), one_with("ranks 4-6 on n1: 3 ranks", "--ntasks-per-node"));
  for (Place& place : places) place.node = 0;
  EXPECT_THAT(warnings(places), one_with("different hosts", "--ranks-per-node"));
}

TEST(Placement, IdleGpusAndStarvedLoaders) {
  std::vector<Place> places = allocation(2, 8, "cuda");
  places[4].idle_gpus = 4;
  EXPECT_THAT(warnings(places), one_with("rank 4 on n1", "idle GPUs"));
  places = allocation(2, 8, "cuda");
  places[1].own_cores = 1;
  places[2].loader_threads = 2;
  EXPECT_THAT(warnings(places), one_with("ranks 1-2 on n0", "starve"));
  for (Place& place : places) place.device = "cpu";
  EXPECT_THAT(warnings(places), IsEmpty());
}

TEST(Placement, AThousandRanksMakeShortFindings) {
  std::vector<Place> places = allocation(256, 1);
  for (Place& place : places) {
    place.cores[0] = std::max(place.cores[0], 1);
    place.model = place.host;
  }
  EXPECT_THAT(warnings(places),
              ElementsAre(HasSubstr("ranks 0-1,4-5,8-9,... on n0, n1, n2 and 253 more:"),
                          HasSubstr("ranks 8-11 on n2: n2; and 253 more)")));
  EXPECT_EQ(runs_text({0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
}

}  // namespace
}  // namespace lockstep::doctor
