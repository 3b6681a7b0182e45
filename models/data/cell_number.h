// Numbers as people and spreadsheets write them in a cell: 1.5, 1,5, 1.234,5, 1 234, 12%, $5, (5), 1e-3.

#ifndef MODELS_DATA_CELL_NUMBER_H_
#define MODELS_DATA_CELL_NUMBER_H_

#include <cmath>
#include <limits>
#include <string_view>

namespace nnc::data {

inline constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

// What a cell is worth if the decimal mark is a point, and if it is a comma: finite, or NaN if it cannot be read so.
struct CellNumber {
  bool is_number() const { return !std::isnan(with_point) || !std::isnan(with_comma); }
  double value() const { return std::isnan(with_point) ? with_comma : with_point; }

  double with_point = kMissing;
  double with_comma = kMissing;
  int currency = 0;  // Tells the signs apart; 0 for none.
};

CellNumber ReadCellNumber(std::string_view cell);

// Whether the cell is empty, or a usual word for a missing number, such as NA.
bool IsMissing(std::string_view cell);

// Neither a number nor a missing one.
inline bool IsWord(std::string_view cell) { return !IsMissing(cell) && !ReadCellNumber(cell).is_number(); }

}  // namespace nnc::data

#endif  // MODELS_DATA_CELL_NUMBER_H_
