// For tests: a small run that has a record of every kind, with no field left at its default.

#ifndef VIZ_RECORD_EXAMPLE_RECORDS_H_
#define VIZ_RECORD_EXAMPLE_RECORDS_H_

#include <string>
#include <vector>

#include "viz/record/records.h"

namespace nnc::record {

// relu(x @ weight * 0.5) in a tile loop, and a gradient.
Program ExampleProgram(int id = 3);

std::vector<Record> ExampleRecords();

// With the preamble.
std::string StreamOf(const std::vector<Record>& records);

}  // namespace nnc::record

#endif  // VIZ_RECORD_EXAMPLE_RECORDS_H_
