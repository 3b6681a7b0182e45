// A seeded mutator for parsers. Each mutant of some valid bytes must be read or throw nnc::Error: any other exception
// fails the test, and so does a crash.
//
//   const FuzzCounts counts = test::Fuzz(valid, [](const std::string& bytes) { Parse(bytes); });
//   EXPECT_GT(counts.refused, 0);
//
// NNC_FUZZ_SEED and NNC_FUZZ_FACTOR in the environment give other mutants, and that many times more of them.

#ifndef TESTS_SUPPORT_FUZZ_H_
#define TESTS_SUPPORT_FUZZ_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "nnc/core/error.h"

namespace nnc::test {

class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  // Makes one change, or sometimes a few.
  std::string Mutate(std::string bytes) {
    do {
      ChangeOnce(bytes);
    } while (Below(3) == 0);
    return bytes;
  }

 private:
  size_t Below(size_t limit) { return random_() % limit; }

  void ChangeOnce(std::string& bytes) {
    constexpr std::string_view kMarks = "\"',;:[]{}()\\\r\n\t -.e0\xff";
    constexpr std::array<std::string_view, 4> kWords = {
        {{"\0\0\0\0", 4}, "\xff\xff\xff\xff", "\x7f\xff\xff\xff", "\x80"}};
    if (bytes.empty()) return bytes.push_back(static_cast<char>(random_()));
    // Headers come first, and matter most.
    const size_t at = Below(Below(4) == 0 ? std::min<size_t>(bytes.size(), 128) : bytes.size());
    const size_t length = 1 + Below(Below(4) == 0 ? 64 : 4);
    const std::string_view word = kWords[Below(kWords.size())];
    switch (Below(10)) {
      case 0:
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << Below(8)));
        break;
      case 1:
        bytes[at] = static_cast<char>(random_());
        break;
      case 2:
        bytes.insert(at, 1, kMarks[Below(kMarks.size())]);
        break;
      case 3:
        bytes.erase(at, Below(4) == 0 ? std::string::npos : length);
        break;
      case 4:
        bytes.insert(at, bytes.substr(Below(bytes.size()), length));
        break;
      case 5:
        bytes.replace(at, word.size(), word);
        break;
      default:
        ReplaceNumber(bytes, at);
    }
  }

  // Keeps text well formed, so that the mutant gets past the syntax.
  void ReplaceNumber(std::string& bytes, size_t from) {
    constexpr std::string_view kDigits = "0123456789";
    constexpr std::array kEdges = {"-1",  "255",   "65536", "2147483647",          "4294967296",
                                   "0.5", "1e999", "null",  "9223372036854775807", "-9223372036854775808"};
    const size_t begin = std::min(bytes.find_first_of(kDigits, from), bytes.size());
    bytes.replace(begin, bytes.find_first_not_of(kDigits, begin) - begin,
                  Below(2) == 0 ? std::to_string(Below(10)) : kEdges[Below(kEdges.size())]);
  }

  std::mt19937_64 random_;
};

struct FuzzCounts {
  int64_t read = 0;
  int64_t refused = 0;
};

// `read` takes the bytes as a std::string, and must accept `valid` itself.
template <typename Reader>
FuzzCounts Fuzz(const std::string& valid, Reader read, int64_t mutants = 2000) {
  const auto setting = [](const char* name) {
    const char* text = std::getenv(name);
    return text == nullptr ? 1 : std::strtoll(text, nullptr, 10);
  };
  read(valid);
  Mutator mutator(setting("NNC_FUZZ_SEED"));
  FuzzCounts counts;
  for (int64_t i = 0, count = mutants * setting("NNC_FUZZ_FACTOR"); i < count; ++i) {
    const std::string mutant = mutator.Mutate(valid);
    try {
      read(mutant);
      ++counts.read;
    } catch (const Error&) {
      ++counts.refused;
    } catch (const std::exception& error) {
      ADD_FAILURE() << "mutant " << i << " threw " << error.what() << ": " << testing::PrintToString(mutant);
      break;
    }
  }
  return counts;
}

// For a reader that takes a path. Each mutant is written to `path`, so after a crash the culprit is still there.
template <typename Reader>
FuzzCounts FuzzFile(const std::string& valid, const std::string& path, Reader read, int64_t mutants = 2000) {
  const auto read_file = [&](const std::string& bytes) {
    std::remove(path.c_str());  // ext4 flushes a file that is truncated and written again.
    std::ofstream(path, std::ios::binary) << bytes;
    read(path);
  };
  return Fuzz(valid, read_file, mutants);
}

}  // namespace nnc::test

#endif  // TESTS_SUPPORT_FUZZ_H_
