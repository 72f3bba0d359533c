// Tells ThreadSanitizer what MPI's contract says: from a request's start until its completion, the
// buffer belongs to somebody else. The library's own copies are hidden instead, since any thread
// may move another's message and says so through atomics that the sanitizer does not see.

#include <mpi.h>

#include <cstddef>

// GCC's <sanitizer/tsan_interface.h> lacks half of these, and clang-tidy lacks the header.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void* __tsan_get_current_fiber();
void* __tsan_create_fiber(unsigned flags);
void __tsan_destroy_fiber(void* fiber);
void __tsan_switch_to_fiber(void* fiber, unsigned flags);
void __tsan_acquire(void* address);
void __tsan_release(void* address);
void __tsan_read_range(const void* address, std::size_t bytes);
void __tsan_write_range(void* address, std::size_t bytes);
void AnnotateIgnoreWritesBegin(const char* file, int line);  // and reads
void AnnotateIgnoreWritesEnd(const char* file, int line);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

constexpr unsigned kWithoutOrdering = 1;

// Stands for the network, for all of one thread's requests, which it waits for together.
struct Carrier {
  Carrier() = default;
  Carrier(const Carrier&) = delete;
  Carrier& operator=(const Carrier&) = delete;
  ~Carrier() { __tsan_destroy_fiber(fiber); }

  void* fiber = __tsan_create_fiber(0);
};
thread_local Carrier carrier;

template <class Access>
void in_flight(Access access) {
  void* const thread = __tsan_get_current_fiber();
  void* const fiber = carrier.fiber;
  __tsan_switch_to_fiber(fiber, 0);
  access();
  __tsan_release(fiber);
  __tsan_switch_to_fiber(thread, kWithoutOrdering);
}

template <class Call>
int unseen(Call call) {
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  const int status = call();
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  return status;
}

}  // namespace

// The trainer's messages are all of MPI_BYTE.
int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (count > 0) in_flight([=] { __tsan_read_range(buf, count); });
  return unseen([=] { return PMPI_Isend(buf, count, datatype, dest, tag, comm, request); });
}

int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (count > 0) in_flight([=] { __tsan_write_range(buf, count); });
  return unseen([=] { return PMPI_Irecv(buf, count, datatype, source, tag, comm, request); });
}

int MPI_Testall(int count, MPI_Request array_of_requests[], int* flag,
                MPI_Status array_of_statuses[]) {
  const int status =
      unseen([=] { return PMPI_Testall(count, array_of_requests, flag, array_of_statuses); });
  if (*flag != 0) __tsan_acquire(carrier.fiber);
  return status;
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  return unseen([=] { return PMPI_Test(request, flag, status); });
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  return unseen([=] { return PMPI_Iprobe(source, tag, comm, flag, status); });
}
