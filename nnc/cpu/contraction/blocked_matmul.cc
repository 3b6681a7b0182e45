#include <algorithm>
#include <vector>

#include "nnc/cpu/contraction/factor.h"
#include "nnc/cpu/contraction/matmul.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;

constexpr int64_t kMaxBlockTerms = 256;
constexpr int64_t kMaxBlockRows = 384;
constexpr int64_t kPanelColumns = 64;
// A piece of a panel is this many runs of adjacent floats, of this length.
constexpr int64_t kPieceRuns = 16;
constexpr int64_t kRunFloats = 64;
// Copying an element takes as long as about this many multiply-adds.
constexpr int64_t kCopyCost = 16;

int64_t EvenBlock(int64_t size, int64_t most, int64_t unit) {
  return RoundUp(DivideUp(size, DivideUp(std::max<int64_t>(size, 1), most)), unit);
}

void PrefetchRuns(const float* first, int64_t runs, int64_t floats, int64_t stride) {
  for (int64_t run = 0; run < runs; ++run, first += stride) {
    for (int64_t at = 0; at < floats; at += kFloatsPerLine) __builtin_prefetch(first + at);
  }
}

// Each thread has a rectangle of the result. It keeps a block of `a` in the second-level cache, and takes it through
// one panel of `b` after another. Meanwhile the next panel is fetched and packed a piece at a time, so that the
// multipliers never wait for memory. A `b` that seldom changes is packed whole in Begin, and then only fetched.
class BlockedMatmul final : public Contraction {
 public:
  BlockedMatmul(const LibraryCall& call, const Setting& setting)
      : a_(Factor::A(call)),
        b_(Factor::B(call)),
        terms_(call.a.shape()[1]),
        out_stride_(call.out.layout.strides[0]),
        keeps_b_(setting.keeps_b),
        row_shares_(BestRowShares(setting.threads)),
        column_shares_(setting.threads / row_shares_),
        share_columns_(RoundUp(DivideUp(b_.lines, column_shares_), kPanelColumns)),
        block_rows_(EvenBlock(DivideUp(a_.lines, row_shares_), kMaxBlockRows, micro_.block_rows)),
        block_terms_(EvenBlock(terms_, kMaxBlockTerms, kFloatsPerLine)),
        a_stride_(block_terms_ | kFloatsPerLine),  // An odd number of cache lines, so that rows use all its sets.
        a_rows_(Multiples(micro_.block_rows, a_stride_)),
        a_terms_(Multiples(block_terms_, 1)),
        out_rows_(Multiples(micro_.block_rows, out_stride_)) {}

  Needs needs() const override {
    return {.shared_bytes = keeps_b_ ? FloatBytes(column_shares_ * share_columns_ * terms_) : 0,
            .scratch_bytes = FloatBytes(2 * PanelFloats() + block_rows_ * a_stride_),
            .begins = keeps_b_};
  }

  void Begin(const Operands& operands, Share share) const override {
    const Range columns = ColumnsOf(share);
    const Range terms = RowShare(share).Of(terms_, block_terms_);
    for (int64_t term = terms.begin; term < terms.end; term += block_terms_) {
      for (int64_t column = columns.begin; column < columns.end; column += kPanelColumns) {
        Pack(operands, PanelAt(operands, share, term, column));
      }
    }
  }

  void Multiply(const Operands& operands, Share share) const override {
    const Range rows = RowShare(share).Of(a_.lines);
    const Range columns = ColumnsOf(share);
    if (rows.size() == 0 || columns.size() == 0) return;
    float* const block = Floats(operands.scratch) + 2 * PanelFloats();
    Panel panel = PanelAt(operands, share, 0, columns.begin);
    if (!keeps_b_) Pack(operands, panel);
    const auto panel_at = [&](int64_t term, int64_t column) { return PanelAt(operands, share, term, column, &panel); };

    for (int64_t row = rows.begin; row < rows.end; row += block_rows_) {
      const Range block_rows = {row, std::min(row + block_rows_, rows.end)};
      for (int64_t term = 0; term < terms_; term += block_terms_) {
        a_.CopyByLine(micro_, a_.At(operands.a, row, term), block_rows.size(), panel.terms, block, a_stride_);
        for (int64_t column = columns.begin; column < columns.end; column += kPanelColumns) {
          const Panel next = column + kPanelColumns < columns.end ? panel_at(term, column + kPanelColumns)
                             : term + block_terms_ < terms_       ? panel_at(term + block_terms_, columns.begin)
                             : block_rows.end < rows.end          ? panel_at(0, columns.begin)
                                                                  : Panel();
          MultiplyPanel(operands, block, block_rows, panel, next);
          panel = next;
        }
      }
    }
  }

 private:
  // A part of `b`, and where it is packed.
  struct Panel {
    int64_t term = 0;
    int64_t column = 0;
    int64_t terms = 0;
    int64_t columns = 0;
    float* packed = nullptr;
  };

  int BestRowShares(int threads) const {
    const auto cost = [&](int row_shares) {
      const int64_t rows = DivideUp(a_.lines, row_shares);
      const int64_t columns = RoundUp(DivideUp(b_.lines, threads / row_shares), kFloatsPerLine);
      return rows * columns + kCopyCost * (rows + columns * DivideUp(rows, kMaxBlockRows));
    };
    int best = 1;
    for (int shares = 2; shares <= threads; ++shares) {
      if (threads % shares == 0 && cost(shares) < cost(best)) best = shares;
    }
    return best;
  }

  Share RowShare(Share share) const { return {share.index % row_shares_, row_shares_}; }
  Range ColumnsOf(Share share) const {
    return Share{share.index / row_shares_, column_shares_}.Of(b_.lines, kFloatsPerLine);
  }

  int64_t PanelFloats() const { return block_terms_ * kPanelColumns; }

  // Panels that are kept lie in order of use. Others take turns in scratch with the one that is `in_use`.
  Panel PanelAt(const Operands& operands, Share share, int64_t term, int64_t column,
                const Panel* in_use = nullptr) const {
    const Range columns = ColumnsOf(share);
    const int64_t terms = std::min(block_terms_, terms_ - term);
    float* packed = Floats(operands.scratch);
    if (keeps_b_) {
      packed = Floats(operands.shared) + (share.index / row_shares_ * terms_ + term) * share_columns_ +
               (column - columns.begin) * terms;
    } else if (in_use != nullptr && in_use->packed == packed) {
      packed += PanelFloats();
    }
    return {term, column, terms, std::min(kPanelColumns, columns.end - column), packed};
  }

  // Whether the panels are read a term at a time.
  bool IsReadByTerm() const { return keeps_b_ || b_.has_adjacent_lines(); }

  int64_t Pieces(const Panel& panel) const {
    return IsReadByTerm() ? DivideUp(panel.terms, kPieceRuns)
                          : DivideUp(panel.columns, kPieceRuns) * DivideUp(panel.terms, kRunFloats);
  }

  Panel PieceOf(const Panel& panel, int64_t piece) const {
    const auto [terms, columns] =
        IsReadByTerm() ? std::pair(kPieceRuns, kPanelColumns) : std::pair(kRunFloats, kPieceRuns);
    const int64_t term = piece % DivideUp(panel.terms, terms) * terms;
    const int64_t column = piece / DivideUp(panel.terms, terms) * columns;
    return {panel.term + term, panel.column + column, std::min(terms, panel.terms - term),
            std::min(columns, panel.columns - column), panel.packed + term * kPanelColumns + column};
  }

  void Prefetch(const Operands& operands, const Panel& piece) const {
    if (keeps_b_) return PrefetchRuns(piece.packed, piece.terms, piece.columns, kPanelColumns);
    const float* const first = b_.At(operands.b, piece.column, piece.term);
    b_.has_adjacent_lines() ? PrefetchRuns(first, piece.terms, piece.columns, b_.term_stride)
                            : PrefetchRuns(first, piece.columns, piece.terms, b_.line_stride);
  }

  void Pack(const Operands& operands, const Panel& piece) const {
    b_.CopyByTerm(micro_, b_.At(operands.b, piece.column, piece.term), piece.columns, piece.terms, piece.packed,
                  kPanelColumns);
  }

  void MultiplyPanel(const Operands& operands, const float* block, Range rows, const Panel& panel,
                     const Panel& next) const {
    const float* const bias = Floats(operands.bias);
    Product product{.columns = panel.columns,
                    .terms = panel.terms,
                    .a_rows = a_rows_.data(),
                    .a_terms = a_terms_.data(),
                    .b = panel.packed,
                    .b_stride = kPanelColumns,
                    .out_rows = out_rows_.data(),
                    .bias = bias != nullptr && panel.term == 0 ? bias + panel.column : nullptr,
                    .accumulates = panel.term > 0};
    const int pieces = static_cast<int>(Pieces(next));
    for (int turn = 0; turn < std::max(pieces, 1); ++turn) {
      const Panel piece = turn < pieces ? PieceOf(next, turn) : Panel();
      Prefetch(operands, piece);
      const Range slice = Share{turn, std::max(pieces, 1)}.Of(rows.size(), micro_.block_rows);
      for (int64_t row = slice.begin; row < slice.end; row += micro_.block_rows) {
        product.rows = std::min(micro_.block_rows, slice.end - row);
        product.a = block + row * a_stride_;
        product.out = Floats(operands.out) + (rows.begin + row) * out_stride_ + panel.column;
        PrefetchRuns(product.out, product.rows, product.columns, out_stride_);
        micro_.multiply(product);
      }
      if (!keeps_b_) Pack(operands, piece);
    }
  }

  const Microkernels& micro_ = *HostMicrokernels();
  Factor a_;
  Factor b_;
  int64_t terms_;
  int64_t out_stride_;
  bool keeps_b_;
  int row_shares_;
  int column_shares_;
  int64_t share_columns_;
  int64_t block_rows_;
  int64_t block_terms_;
  int64_t a_stride_;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> a_terms_;
  std::vector<int64_t> out_rows_;
};

}  // namespace

std::unique_ptr<Contraction> MakeBlockedMatmul(const LibraryCall& call, const Setting& setting) {
  return std::make_unique<BlockedMatmul>(call, setting);
}

}  // namespace nnc::cpu
