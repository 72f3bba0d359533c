#include "kernels/cpu/team.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// Not from <omp.h>: clang-tidy cannot parse GCC's, and its own is a package more.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace lockstep::cpu {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t kFlushSubnormals = 0x8040;  // MXCSR's FTZ and DAZ
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushSubnormals = 1U << 24;  // FPCR's FZ
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kFlushSubnormals = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t /*mode*/) {}
#endif

}  // namespace

// OpenMP's workers inherit the mode, because they are only ever started inside a Team.
Team::Team(int threads) : previous_threads_(omp_get_max_threads()), previous_mode_(float_mode()) {
  omp_set_num_threads(threads);
  set_float_mode(previous_mode_ | kFlushSubnormals);
}

Team::~Team() {
  set_float_mode(previous_mode_);
  omp_set_num_threads(previous_threads_);
}

int Team::size() { return omp_get_max_threads(); }

void Team::run(int members, const void* body, void (*call)(const void*, int)) {
  if (members == 1) return call(body, 0);
    // Always the whole team: libgomp ends the workers that a smaller one leaves out.
#pragma omp parallel for schedule(static, 1)
  for (int member = 0; member < members; ++member) call(body, member);
}

}  // namespace lockstep::cpu
