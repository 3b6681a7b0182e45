// Prints the op table for make_goldens.py: for each case a line of tab-separated fields, which are its name, its
// PyTorch expression and its inputs. An input is "dtype requires_grad rank sizes... values...".

#include <iomanip>
#include <iostream>

#include "tests/op_table/op_case.h"

int main() {
  std::cout << std::setprecision(17);
  for (const nnc::test::OpCase& op_case : nnc::test::OpCases()) {
    std::cout << op_case.name << '\t' << op_case.torch;
    for (const nnc::Tensor& input : MakeInputs(op_case, nnc::Device::Reference())) {
      std::cout << '\t' << Name(input.dtype()) << ' ' << input.requires_grad() << ' ' << input.rank();
      for (const int64_t size : input.shape()) std::cout << ' ' << size;
      for (const double value : input.ToVector<double>()) std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
}
