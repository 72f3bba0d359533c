#include "io/hdf5/writer.h"

#include <algorithm>

#include "io/files/file.h"
#include "io/hdf5/library.h"
#include "kernels/base/error.h"

namespace lockstep::io::h5 {
namespace {

Handle space_of(const std::vector<Index>& extents) {
  const std::vector<hsize_t> sizes(extents.begin(), extents.end());
  return Handle(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

Handle timeless(hid_t list_class) {
  Handle list(H5Pcreate(list_class));
  H5Pset_obj_track_times(list, false);
  return list;
}

void prove_room(const std::filesystem::path& path, const Writer::Room& room) {
  const std::vector<std::byte> zeros(1 << 15);
  const Index written = room.written + std::ssize(zeros);  // with HDF5's own structures
  const File file = File::for_writing(path);
  for (Index done = 0; done < written; done += std::ssize(zeros)) file.write_at(done, zeros);
  file.write_at(written + room.reserved, std::span(zeros).first(1));
}

}  // namespace

struct Writer::State {
  std::string path;
  Handle links;
  Handle file;

  template <class Result>
  Result check(Result result) const {
    if (result < 0) fail("cannot write {}: {}", path, last_error());
    return result;
  }

  Handle create(const std::string& name, const std::vector<Index>& extents, hid_t type) const {
    const Handle creation = timeless(H5P_DATASET_CREATE);
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    const Handle space = space_of(extents);
    return Handle(check(H5Dcreate2(file, name.c_str(), type, space, links, creation, H5P_DEFAULT)));
  }

  void write(const std::string& name, const std::vector<Index>& extents, hid_t type,
             const void* values) const {
    const Handle dataset = create(name, extents, type);
    if (std::find(extents.begin(), extents.end(), 0) != extents.end()) return;
    check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    check(H5Dflush(dataset));  // or a full disk would show only when the handle closes, unheard
  }

  void attribute(const std::string& object, const std::string& name,
                 const std::vector<Index>& extents, hid_t type, const void* values) const {
    const Handle space = space_of(extents);
    const Handle attribute(check(H5Acreate_by_name(file, object.c_str(), name.c_str(), type, space,
                                                   H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
    if (values != nullptr) check(H5Awrite(attribute, type, values));
  }
};

Writer::Writer(const std::filesystem::path& path, Room room, Index user_block)
    : state_(std::make_unique<State>()) {
  prove_room(path, room);
  const auto held = lock();
  state_->path = path;
  state_->links = Handle(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(state_->links, 1);
  const Handle access = access_without_locks();
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);  // for attributes over 64 KiB
  const Handle creation = timeless(H5P_FILE_CREATE);
  H5Pset_userblock(creation, user_block);
  state_->file = Handle(state_->check(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, access)));
}

Writer::~Writer() = default;

void Writer::group(const std::string& name) {
  const auto held = lock();
  const Handle creation = timeless(H5P_GROUP_CREATE);
  const Handle group(
      state_->check(H5Gcreate2(state_->file, name.c_str(), state_->links, creation, H5P_DEFAULT)));
}

void Writer::dataset(const std::string& name, const std::vector<Index>& extents, Number number,
                     const void* values) {
  const auto held = lock();
  state_->write(name, extents, type_of(number), values);
}

void Writer::dataset(const std::string& name, const std::vector<std::string>& texts) {
  std::size_t longest = 1;
  for (const std::string& text : texts) longest = std::max(longest, text.size());
  std::string all(longest * texts.size(), '\0');
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i].copy(&all[i * longest], longest);
  const auto held = lock();
  state_->write(name, {std::ssize(texts)}, text_type(longest), all.data());
}

Index Writer::reserve(const std::string& name, const std::vector<Index>& extents, Number number) {
  const auto held = lock();
  return static_cast<Index>(H5Dget_offset(state_->create(name, extents, type_of(number))));
}

void Writer::attribute(const std::string& object, const std::string& name, Index value) {
  const auto held = lock();
  state_->attribute(object, name, {}, type_of(Number::i64), &value);
}

void Writer::attribute(const std::string& object, const std::string& name,
                       const std::string& text) {
  const auto held = lock();
  const char* pointer = text.c_str();
  state_->attribute(object, name, {}, text_type(), &pointer);
}

void Writer::attribute(const std::string& object, const std::string& name,
                       const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  const auto held = lock();
  state_->attribute(object, name, {std::ssize(texts)}, text_type(), pointers.data());
}

void Writer::close() {
  const auto held = lock();
  state_->check(H5Fclose(state_->file.release()));
}

}  // namespace lockstep::io::h5
