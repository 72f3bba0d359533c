#pragma once

#include "kernels/base/portable.h"

// What a file may claim before it is refused. Each is checked before memory is taken for it.
namespace lockstep::io {

inline constexpr Index kMaxImagePixels = Index{1} << 28;
inline constexpr Index kMaxImageFileBytes = Index{1} << 30;
inline constexpr Index kMaxArrayImageValues = Index{1} << 28;  // of one image in an array
inline constexpr Index kMaxSamplesInFile = Index{1} << 28;
inline constexpr Index kMaxClasses = Index{1} << 24;
inline constexpr Index kMaxHdf5Objects = 10'000;
inline constexpr Index kMaxTextBytes = Index{1} << 28;  // class names, string labels, the index
inline constexpr Index kMaxSafetensorsHeaderBytes = Index{16} << 20;
inline constexpr Index kMaxConfigBytes = Index{1} << 20;
inline constexpr Index kMaxHubConfigBytes = Index{16} << 20;
inline constexpr Index kMaxKerasConfigBytes = Index{16} << 20;
inline constexpr int kMaxKerasConfigDepth = 64;
inline constexpr Index kMaxKerasSteps = 200'000;       // looks at a layer, a call or an input
inline constexpr Index kMaxKerasValuesPerByte = 1024;  // of the file; gzip reaches a quarter
inline constexpr int kMaxJpegScans = 500;

}  // namespace lockstep::io
