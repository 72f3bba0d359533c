#include "src/runtime/heap.h"

#include <malloc.h>

namespace lockstep {

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace lockstep
