// Checkpoints, weights, events, config files, and the safe writing of files.

#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "io/files/atomic_write.h"
#include "io/files/file.h"
#include "io/files/folder_claim.h"
#include "io/files/hash.h"
#include "io/formats/checkpoint_file.h"
#include "io/formats/ini.h"
#include "io/formats/safetensors.h"
#include "io/formats/tensorboard.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"

namespace lockstep::testing {
namespace {

using namespace std::string_literals;

struct Files : ::testing::Test {
  ScratchFolder folder;
  fs::path path = folder / "file";
  std::vector<NamedTensor> tensors{{"bn.num_batches_tracked", {}, {7}},
                                   {"z.weight", {2, 1, 1, 3}, {1, -2, 3e-40F, 4, 5, 6}},
                                   {"a.bias", {1}, {0.1F}}};
  io::CheckpointFile checkpoint{{{"step", "12"}, {"none", ""}, {"names", std::string(70000, 'n')}},
                                {{"weights", tensors}, {"momentum", {tensors[2]}}, {"empty", {}}}};
};

TEST_F(Files, ACheckpointIsReadBackWhole) {
  io::write_checkpoint(path, checkpoint);
  EXPECT_TRUE(io::read_checkpoint(path) == checkpoint);
  EXPECT_TRUE(io::is_checkpoint(path));
  EXPECT_EQ(names_in(folder.path()), Names{"file"});
  EXPECT_TRUE(says(refusal_of(path), {"is a checkpoint"}));
  write_user_shard(path, 0, 1);
  EXPECT_FALSE(io::is_checkpoint(path));
}

TEST_F(Files, AnyDamageToACheckpointIsFound) {
  checkpoint.metadata.erase("names");
  io::write_checkpoint(path, checkpoint);
  const std::string whole = read_file(path);
  for (std::size_t at = 0; at < whole.size(); at += at < 64 ? 1 : 61) {
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    for (const std::string& bytes : {changed, whole.substr(0, at), whole + '\0'}) {
      fs::remove(path);
      write_file(path, bytes);
      EXPECT_THROW(io::read_checkpoint(path), io::DamagedCheckpoint) << at;
    }
  }
}

TEST_F(Files, ANewerCheckpointIsNotCalledDamaged) {
  io::write_checkpoint(path, checkpoint);
  std::string bytes = read_file(path);
  bytes[24] = 3;
  bytes.replace(40, 8, 8, '\0');
  const std::uint64_t checksum =
      io::hash_of(bytes.substr(bytes.size() - 8), io::hash_of(bytes.substr(0, 512)));
  std::memcpy(&bytes[40], &checksum, sizeof checksum);
  write_file(path, bytes);
  EXPECT_TRUE(says(rejection([&] { io::read_checkpoint(path); }), {"format 3", "newer"}));
}

TEST_F(Files, AFullDiskKeepsTheOldCheckpointLeavesNoDebrisAndSpoilsNoLaterOne) {
  checkpoint.groups["large"] = {{"weight", {20000}, std::vector<float>(20000, 1)}};
  io::write_checkpoint(path, checkpoint);
  const rlim_t size = fs::file_size(path);
  io::write_checkpoint(path, {});
  const auto handler = signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const std::size_t open_files = names_in("/proc/self/fd").size();
  for (rlim_t bytes = 0; bytes < size; bytes += bytes / 4 + 150) {
    const rlimit room{bytes, usual.rlim_max};
    std::string message;
    setrlimit(RLIMIT_FSIZE, &room);
    try {
      io::write_checkpoint(path, checkpoint);
    } catch (const Error& error) {
      if (error.code() == ExitCode::failure) message = error.what();
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_EQ(message, "cannot write " + path.string() + ": File too large") << bytes;
    EXPECT_TRUE(io::read_checkpoint(path) == io::CheckpointFile{});
    EXPECT_EQ(names_in(folder.path()), Names{"file"});
    EXPECT_EQ(names_in("/proc/self/fd").size(), open_files) << bytes;
  }
  signal(SIGXFSZ, handler);
  io::write_checkpoint(path, checkpoint);
  EXPECT_TRUE(io::read_checkpoint(path) == checkpoint);
}

TEST_F(Files, CheckpointsAreWrittenWhileDataIsRead) {
  Hdf5File(folder / "data.h5")
      .array("x", {200, 4}, counting(800), {"u1", {1, 2}, true})
      .array("y", {200}, {});
  const io::SplitPtr split = io::open_data_set(folder / "data.h5").splits[0];
  std::thread writer([&] {
    for (int i = 0; i < 5; ++i) io::write_checkpoint(path, checkpoint);
  });
  for (Index row = 0; row < 200; ++row) EXPECT_EQ(pixels_of(*split, row), counting(4, 4 * row));
  writer.join();
  EXPECT_TRUE(io::read_checkpoint(path) == checkpoint);
}

std::string safetensors_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

TEST_F(Files, SafetensorsAreReadBackWhole) {
  const io::Safetensors contents{tensors, {{"model", "r\u00e9s \"net\""}}};
  io::write_safetensors(path, contents);
  EXPECT_TRUE(io::read_safetensors(path) == contents);
  EXPECT_TRUE(says(read_file(path), {R"("dtype":"I64","shape":[])"}));
}

TEST_F(Files, SafetensorsOfEveryTypeBecomeFloats) {
  write_file(path, safetensors_of(R"({"a":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},
      "b":{"dtype":"BF16","shape":[1],"data_offsets":[2,4]},
      "c":{"dtype":"F64","shape":[1,1],"data_offsets":[4,12]},
      "d":{"dtype":"I64","shape":[],"data_offsets":[12,20]}}  )",
                                  "\0\x3e\x20\xc0\0\0\0\0\0\0\xd0\x3f\x09\0\0\0\0\0\0\0"s));
  const std::vector<NamedTensor> expected{
      {"a", {1}, {1.5F}}, {"b", {1}, {-2.5F}}, {"c", {1, 1}, {0.25F}}, {"d", {}, {9}}};
  EXPECT_TRUE(io::read_safetensors(path).tensors == expected);
}

TEST_F(Files, MalformedSafetensorsAreRefused) {
  const auto entry = [](const char* name, const char* shape, const char* offsets) {
    return fmt::format(R"("{}":{{"dtype":"F32","shape":{},"data_offsets":{}}})", name, shape,
                       offsets);
  };
  const std::string good = entry("a", "[1]", "[0,4]");
  const std::pair<std::string, std::string> cases[] = {
      {entry("a", "[2]", "[0,8]"), "cut short"},
      {entry("a", "[2]", "[0,4]"), "do not fit"},
      {entry("a", "[-1]", "[4,0]"), "whole number"},
      {entry("a", "[4611686018427387905]", "[0,4]"), "do not fit"},
      {entry("a", "[1,1,1,1,1,1]", "[0,4]"), "6 axes"},
      {entry("a", "[[[1]]]", "[0,4]"), "nested"},
      {good + "," + entry("b", "[1]", "[0,4]"), "overlaps"},
      {good + "," + good, "twice"},
      {good + R"(,"__metadata__":{"n":1})", "header is wrong"},
      {"", "bytes follow"}};
  const auto refusal = [&](const std::string& bytes) {
    write_file(path, bytes);
    return rejection([&] { io::read_safetensors(path); });
  };
  for (const auto& [entries, cause] : cases) {
    EXPECT_TRUE(says(refusal(safetensors_of("{" + entries + "}", "1234")), {path.string(), cause}));
  }
  EXPECT_TRUE(says(refusal(std::string(8, '\x7f') + "{}"), {"limit"}));
  EXPECT_TRUE(says(refusal("PK\x03\x04 a torch.save file"), {"zip archive"}));
  for (int trial = 0; trial < 500; ++trial) {
    if (!refusal(mutated(safetensors_of("{" + good + "}", "1234"), Random(5).at(trial))).empty())
      continue;
    EXPECT_EQ(io::read_safetensors(path).tensors.at(0).values.size(), 1U);
  }
}

TEST_F(Files, EventsAreFramedAsTensorBoardExpects) {
  io::EventWriter writer(folder.path());
  const std::size_t start = read_file(writer.path()).size();
  writer.scalar("loss", 300, 1.5);
  writer.flush();
  const std::string bytes = read_file(writer.path());
  EXPECT_TRUE(says(writer.path().filename(), {"events.out.tfevents."}));
  EXPECT_EQ(bytes.substr(21, 17), "\x10\0\x1a\x0d"s + "brain.Event:2");
  // The length and its checksum, then (after the time) the step, the tag and the value.
  EXPECT_EQ(bytes.substr(start, 12), "\x1b\0\0\0\0\0\0\0\x1a\x0d\x9e\x13"s);
  EXPECT_EQ(bytes.substr(start + 21, 18),
            "\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04loss\x15\0\0\xc0\x3f"s);
  EXPECT_EQ(bytes.size(), start + 12 + 27 + 4);
}

TEST_F(Files, AtomicWritesReplaceFilesButNothingElse) {
  io::write_atomically(path, "a longer text");
  io::write_atomically(path, "short");
  EXPECT_EQ(read_file(path), "short");
  write_file(folder / ".file.12.unfinished", "of a killed job");
  io::remove_unfinished_writes(folder.path());
  const auto run_out_of_memory = [](const fs::path& unfinished) {
    write_file(unfinished, "half");
    throw std::bad_alloc();
  };
  EXPECT_THROW(io::write_atomically(path, run_out_of_memory), std::bad_alloc);
  EXPECT_EQ(names_in(folder.path()), Names{"file"});
  EXPECT_TRUE(says(rejection([&] { io::write_atomically(folder.path(), ""); }), {"a folder"}));
  EXPECT_TRUE(says(rejection([&] { io::write_atomically(folder / "no/file", ""); }), {"no/file"}));
}

TEST_F(Files, OneJobAtATimeClaimsAFolder) {
  {
    const io::FolderClaim first(path);
    EXPECT_TRUE(says(rejection([&] { const io::FolderClaim second(path); }),
                     {"in use", std::to_string(getpid()), "--out"}));
  }
  EXPECT_EQ(names_in(path), Names{});
  const auto die_with_claim = [&] {
    const io::FolderClaim claim(path);
    raise(SIGKILL);
  };
  EXPECT_EXIT(die_with_claim(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(rejection([&] { const io::FolderClaim next(path); }), "");
}

TEST_F(Files, WhereLocksDoNotReachAClaimHoldsWhileItIsTouched) {
  using namespace std::chrono_literals;
  const fs::path lock = path / io::FolderClaim::kFileName;
  write_file(lock, "another-host 77\n");
  {
    const std::jthread owner([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(20ms)) {
        fs::last_write_time(lock, fs::file_time_type::clock::now());
      }
    });
    EXPECT_TRUE(
        says(rejection([&] { const io::FolderClaim claim(path); }), {"77 on another-host"}));
  }
  fs::last_write_time(lock, fs::file_time_type::clock::now() - 1h);
  EXPECT_EQ(rejection([&] { const io::FolderClaim claim(path); }), "");
}

TEST_F(Files, ADeadNodesLockDoesNotOutliveItsHeartbeat) {
  using namespace std::chrono_literals;
  const fs::path lock = path / io::FolderClaim::kFileName;
  write_file(lock, "dead-host 77\n");
  const io::File held = io::File::for_writing(lock);
  ASSERT_EQ(flock(held.descriptor(), LOCK_EX), 0);
  fs::last_write_time(lock, fs::file_time_type::clock::now() - 3h);
  const io::FolderClaim requeued(path);
  EXPECT_TRUE(says(rejection([&] { const io::FolderClaim third(path); }),
                   {"in use", std::to_string(getpid())}));
}

TEST_F(Files, AJobThatWakesUpInAnothersFolderEnds) {
  const auto lose_the_claim = [&] {
    const io::FolderClaim claim(path);
    write_file(path / io::FolderClaim::kFileName, "another-host 77\n");
    std::this_thread::sleep_for(std::chrono::seconds(60));
  };
  EXPECT_EXIT(lose_the_claim(), ::testing::ExitedWithCode(1), "77 on another-host. took over");
}

std::string settings_in(const std::string& bytes) {
  std::string text;
  for (const io::IniEntry& entry : io::parse_ini(bytes, "a.ini")) {
    text += fmt::format("{}:{}={}|", entry.line, entry.key, entry.value);
  }
  return text;
}

TEST(Ini, IsReadAsPeopleTypeIt) {
  EXPECT_EQ(
      settings_in("# c\n[Run] ; c\n Weight_Decay\t=\u00a01e-4  # c\n--out: runs/a#2\nnesterov\n"
                  "mean = 1, 2\nval =  # none\ndata = \"my # \"\"set\"\"\" ; c\n"
                  "a = 'b'\nc = \u201cd\u201d\nload = C:\\it's=x"),
      "3:weight-decay=1e-4|4:out=runs/a#2|5:nesterov=|6:mean=1, 2|7:val=|8:data=my # \"set\"|"
      "9:a=b|10:c=d|11:load=C:\\it's=x|");
}

TEST(Ini, IsReadAsEditorsSaveIt) {
  for (const std::string& bytes :
       {"a=1\r\n\r\nb=\u00e9\r\n"s, "a=1\r\rb=\u00e9"s, "\ufeffa=1\n\nb=\u00e9"s}) {
    EXPECT_EQ(settings_in(bytes), "1:a=1|3:b=\u00e9|");
  }
}

TEST(Ini, KeepsTheBytesOfPathsAndNamesUtf16) {
  EXPECT_EQ(settings_in("# caf\xe9\ndata = caf\xe9"), "2:data=caf\xe9|");
  const ScratchFolder folder;
  for (const std::string& bytes : {"\xff\xfek\0=\0"s, "\xfe\xff\0k\0="s}) {
    write_file(folder / "a.ini", bytes);
    EXPECT_TRUE(says(rejection([&] { io::read_ini(folder / "a.ini"); }),
                     {"a.ini is UTF-16", "save it as UTF-8"}));
  }
}

TEST(Ini, MistakesAreRefusedWithTheirLine) {
  const auto refusal = [](const std::string& bytes) {
    return rejection([&] { settings_in(bytes); });
  };
  EXPECT_TRUE(says(refusal("lr_end=1\n\nLR-end=2"), {"a.ini, line 3", "'lr-end'", "line 1"}));
  EXPECT_TRUE(says(refusal("\nbatch 256"), {"line 2", "key = value"}));
  EXPECT_TRUE(says(refusal("data = \"open"), {"line 1", "quotes"}));
  const ScratchFolder folder;
  write_file(folder / "a.ini", "a\0=\0"s);
  EXPECT_TRUE(says(rejection([&] { io::read_ini(folder / "a.ini"); }), {"not a text file"}));
  write_file(folder / "big.ini", "");
  fs::resize_file(folder / "big.ini", Index{1} << 33);
  EXPECT_TRUE(says(rejection([&] { io::read_ini(folder / "big.ini"); }), {"limit"}));
}

TEST(Ini, AnyValueIsWrittenSoThatItReadsBack) {
  const Names alphabet{" ", "\"", "'", "#", ";", "=", "a", "]", "\t", "\u201c", "\u00a0"};
  for (int trial = 0; trial < 3000; ++trial) {
    std::string value;
    for (int i = 0; i < trial % 7; ++i) value += alphabet[Random(6).at(trial).at(i).below(11)];
    EXPECT_EQ(io::parse_ini("key = " + io::ini_value(value), "").at(0).value, value);
  }
}

}  // namespace
}  // namespace lockstep::testing
