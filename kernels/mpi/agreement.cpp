#include "kernels/mpi/agreement.h"

#include "kernels/base/error.h"

namespace lockstep {

void on_every_rank(const mpi::Group& group, const std::function<void()>& work) {
  ExitCode code = ExitCode::finished;
  std::string message;
  try {
    work();
  } catch (const Error& error) {
    code = error.code();
    message = error.what();
  } catch (const std::exception& error) {
    code = ExitCode::failure;
    message = error.what();
  }
  const Index from_end = group.max(code == ExitCode::finished ? 0 : group.size() - group.rank());
  if (from_end == 0) return;
  const std::string report =
      group.broadcast(static_cast<char>(code) + message, static_cast<int>(group.size() - from_end));
  throw Error(static_cast<ExitCode>(report[0]), report.substr(1));
}

void on_root(const mpi::Group& group, const std::function<void()>& work) {
  on_every_rank(group, [&] {
    if (group.rank() == 0) work();
  });
}

void on_root_with_help(const mpi::Group& group, const std::function<void(const Request& ask)>& work,
                       const Request& serve) {
  std::exception_ptr failure;
  if (group.rank() == 0) {
    try {
      work([&](const std::string& request) { group.broadcast(request); });
    } catch (...) {
      failure = std::current_exception();
    }
  }
  for (std::string request = group.broadcast(""); !request.empty(); request = group.broadcast(""))
    serve(request);
  on_root(group, [&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace lockstep
