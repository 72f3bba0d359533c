#pragma once

#include <filesystem>
#include <memory>

namespace lockstep::io {

// Keeps other jobs out of a folder, which it creates, for as long as this process lives and keeps
// the claim. One rank takes it. Refuses, naming the owner, if another live job has it.
class FolderClaim {
 public:
  static constexpr auto kFileName = ".lock";

  explicit FolderClaim(const std::filesystem::path& folder);
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::io
