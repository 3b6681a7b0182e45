// A record file is kMagic, the number of columns, each name, each row's cells as npy files, and a CRC-32C of all that.
// Numbers are little-endian u64, and each name and cell follows its length.

#include "models/data/records.h"

#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "models/data/host.h"
#include "models/data/npy.h"
#include "nnc/core/provenance.h"

namespace nnc {
namespace {

constexpr std::string_view kMagic = "nncrec1\n";

// A file, and the parts of it that are cells.
struct Pieces {
  std::string file;
  std::vector<std::string_view> cells;
};

std::string_view Take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) Fail("the file is cut off");
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

uint64_t TakeNumber(std::string_view& rest) {
  uint64_t number = 0;
  std::memcpy(&number, Take(rest, sizeof(number)).data(), sizeof(number));
  return number;
}

// Returns the columns' names.
std::vector<std::string> FindCells(Pieces& pieces) {
  std::string_view rest = pieces.file;
  if (!rest.starts_with(kMagic)) Fail("not a record file");
  std::string_view body = Take(rest, rest.size() - sizeof(uint64_t));
  if (TakeNumber(rest) != static_cast<uint32_t>(absl::ComputeCrc32c(body))) {
    Fail("the file is cut off or damaged: its checksum does not match");
  }
  Take(body, kMagic.size());
  std::vector<std::string> names;
  for (uint64_t left = TakeNumber(body); left > 0; --left) names.emplace_back(Take(body, TakeNumber(body)));
  while (!body.empty()) pieces.cells.push_back(Take(body, TakeNumber(body)));
  if (names.empty() || pieces.cells.size() % names.size() != 0) Fail("its cells do not make whole rows");
  return names;
}

}  // namespace

void WriteRecords(const Frame& frame, const std::string& path, Location where) {
  const CallSite site(where);
  const std::vector<std::string> names = frame.names();
  if (names.empty()) io::FailInFile(path, "the frame has no columns to write");
  io::AtomicFile file(path);
  absl::crc32c_t checksum{0};
  int64_t size = 0;
  const auto write = [&](std::string_view bytes) {
    size += std::ssize(bytes);
    if (size > kMaxRecordFileBytes) io::FailInFile(path, absl::StrCat("the limit is ", kMaxRecordFileBytes, " bytes"));
    checksum = absl::ExtendCrc32c(checksum, bytes);
    file.Write(std::as_bytes(std::span(bytes)));
  };
  const auto write_number = [&](uint64_t number) { write({reinterpret_cast<const char*>(&number), sizeof(number)}); };
  const auto write_piece = [&](std::string_view piece) {
    write_number(piece.size());
    write(piece);
  };
  write(kMagic);
  write_number(names.size());
  for (const std::string& name : names) write_piece(name);
  for (int64_t i = 0; i < frame.size(); ++i) {
    Frame::Row row = frame.At(i);
    for (const std::string& name : names) write_piece(ToNpy(row[name]));
  }
  write_number(static_cast<uint32_t>(checksum));
  file.Commit();
}

Frame ReadRecords(const std::string& path, Location where) {
  const CallSite site(where);
  const auto pieces = std::make_shared<Pieces>(Pieces{data::ReadWhole(path, kMaxRecordFileBytes)});
  const std::vector<std::string> names = data::InFile(path, [&] { return FindCells(*pieces); });
  Frame frame(std::ssize(pieces->cells) / std::ssize(names));
  for (size_t column = 0; column < names.size(); ++column) {
    frame = std::move(frame).Derive(names[column], [pieces, path, column, columns = names.size()](Frame::Row& row) {
      return ParseNpy(std::as_bytes(std::span(pieces->cells[row.index() * columns + column])), path);
    });
  }
  return frame;
}

void WriteLines(const Frame& frame, const std::string& column, const std::string& path, Location where) {
  const CallSite site(where);
  io::AtomicFile file(path);
  for (int64_t row = 0; row < frame.size(); ++row) {
    std::string line = CellText(frame.At(row)[column]);
    if (line.find_first_of("\r\n") != std::string::npos) {
      io::FailInFile(path, absl::StrCat("row ", row, " holds a line break, so it would not be one record"));
    }
    line.push_back('\n');
    file.Write(std::as_bytes(std::span(line)));
  }
  file.Commit();
}

Frame ReadLines(const std::string& path, Location where) {
  const CallSite site(where);
  const auto pieces = std::make_shared<Pieces>(Pieces{data::ReadWhole(path, kMaxRecordFileBytes)});
  pieces->cells = absl::StrSplit(absl::StripPrefix(pieces->file, "\xef\xbb\xbf"), '\n');
  if (pieces->cells.back().empty()) pieces->cells.pop_back();
  return Frame(std::ssize(pieces->cells)).Derive("text", [pieces](Frame::Row& row) {
    return TextCell(absl::StripSuffix(pieces->cells[row.index()], "\r"));
  });
}

}  // namespace nnc
