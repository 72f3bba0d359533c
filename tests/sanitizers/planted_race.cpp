// `planted_race send|receive` uses a message's buffer after the wait, and then before it.

#include <cstdio>

#include "kernels/mpi/launcher.h"
#include "kernels/mpi/transfers.h"

namespace lockstep::mpi {
namespace {

void reuse_a_buffer(bool of_the_send) {
  const Group::Handle self(MPI_COMM_SELF, "this rank");
  std::vector<char> sent(1 << 16), received(sent.size());
  for (const bool bug : {false, true}) {
    Transfers wire(self, "a test", 0);
    wire.send(0, sent.data(), std::ssize(sent));
    wire.receive(0, received.data(), std::ssize(received));
    if (!bug) wire.wait();
    if (of_the_send) {
      sent[100] = 1;
    } else {
      std::fprintf(stderr, "received %d\n", received[100]);
    }
    wire.wait();
    std::fputs(bug ? "the bug went unnoticed\n" : "the sound version passes\n", stderr);
  }
}

}  // namespace
}  // namespace lockstep::mpi

// NOLINTNEXTLINE(bugprone-exception-escape): one would fail the test, as it should
int main(int count, char** words) {
  lockstep::mpi::start_mpi();
  lockstep::mpi::reuse_a_buffer(std::string_view(words[count - 1]) == "send");
}
