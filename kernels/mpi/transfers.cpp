#include "kernels/mpi/transfers.h"

#include <algorithm>

#include "kernels/base/error.h"
#include "kernels/mpi/polling.h"

namespace lockstep::mpi {
namespace {

constexpr Index kLongestMessage = Index{1} << 30;  // MPI counts in int
constexpr int kTag = 0;

void throw_if_abandoned() {
  if (waits_are_abandoned()) fail("gave up waiting for other ranks after an error");
}

int test_all(std::vector<MPI_Request>& requests, int& done) {
  return MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done,
                     MPI_STATUSES_IGNORE);
}

}  // namespace

Transfers::Transfers(const Group::Handle& group, std::string_view collective, Index bytes)
    : group_(group),
      waiting_(bytes > 0 ? fmt::format("{} of {} bytes among {}", collective, bytes, group.members)
                         : fmt::format("{} among {}", collective, group.members)) {
  throw_if_abandoned();
}

// Requests are left only after an error. Their buffers are about to go, so withdraw those that have
// not begun and give the rest a moment.
Transfers::~Transfers() {
  if (requests_.empty()) return;
  for (MPI_Request& request : requests_) {
    if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
  }
  int done = 0;
  poll_until([&] { return test_all(requests_, done) != MPI_SUCCESS || done != 0; },
             Clock::now() + std::chrono::milliseconds(500));
}

void Transfers::send_bytes(int to, const std::byte* data, Index bytes) {
  for (Index first = 0; first < bytes; first += kLongestMessage) {
    const int length = static_cast<int>(std::min(kLongestMessage, bytes - first));
    check(MPI_Isend(data + first, length, MPI_BYTE, to, kTag, group_.comm,
                    &requests_.emplace_back(MPI_REQUEST_NULL)));
  }
}

void Transfers::receive_bytes(int from, std::byte* data, Index bytes) {
  for (Index first = 0; first < bytes; first += kLongestMessage) {
    const int length = static_cast<int>(std::min(kLongestMessage, bytes - first));
    check(MPI_Irecv(data + first, length, MPI_BYTE, from, kTag, group_.comm,
                    &requests_.emplace_back(MPI_REQUEST_NULL)));
  }
}

void Transfers::wait() {
  poll_until([this] {
    throw_if_abandoned();
    int done = 0;
    check(test_all(requests_, done));
    // A test that moves the last bytes does not say so itself; the next one does.
    if (done == 0) check(test_all(requests_, done));
    return done != 0;
  });
  requests_.clear();
}

}  // namespace lockstep::mpi
