// Frames in files: binary records with any columns, and text with one record a line.
//
//   nnc::WriteRecords(tokenised, "corpus.records");  // Computes each cell once.
//   nnc::Frame frame = nnc::ReadRecords("corpus.records");
//
// Files are written whole or not at all, and are read into memory.

#ifndef MODELS_DATA_RECORDS_H_
#define MODELS_DATA_RECORDS_H_

#include <cstdint>
#include <string>

#include "models/data/frame.h"

namespace nnc {

inline constexpr int64_t kMaxRecordFileBytes = int64_t{32} << 30;

// Cells may differ in shape and dtype from row to row; bf16 becomes f32. A file that is cut off or damaged is an Error.
void WriteRecords(const Frame& frame, const std::string& path, Location where = Location::current());
Frame ReadRecords(const std::string& path, Location where = Location::current());

// The column holds text (see TextCell) without line breaks.
void WriteLines(const Frame& frame, const std::string& column, const std::string& path,
                Location where = Location::current());
// With the column "text": each line, an empty one too, without its LF or CRLF. A BOM is passed over.
Frame ReadLines(const std::string& path, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_RECORDS_H_
