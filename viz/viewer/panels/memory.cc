// Where a step's memory goes: each buffer as a rectangle of lifetime by offset, and who is alive at the peak.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/record/labels.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/chart.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

using analysis::MemoryMap;
using record::FormatBytes;

enum Listing : uint8_t { kAtPeak, kAll };
const std::vector<std::string_view> kListings = {"At the peak", "All buffers"};
enum BufferColumn : uint8_t { kName, kSize, kLifetime };

struct Box {
  int block;
  ImVec2 min;
  ImVec2 max;
};

// The blocks in sight for which `keep` holds, without the slivers that would lie where another already is.
std::vector<Box> BoxesOf(const MemoryMap& memory, const Chart& chart,
                         const std::function<bool(const MemoryMap::Block&)>& keep) {
  constexpr float kSliver = 2;
  const ImVec2 origin = {chart.min().x - kGrid, chart.min().y - kGrid};
  const int columns = (chart.max().x + 2 * kGrid - origin.x) / kSliver + 1;
  std::vector<bool> covered(columns * static_cast<int>((chart.max().y + 2 * kGrid - origin.y) / kSliver + 1));
  std::vector<Box> boxes;
  for (int id = 0; id < memory.blocks.size(); ++id) {
    const MemoryMap::Block& block = memory.blocks[id];
    if (!keep(block)) continue;
    const ImVec2 min = {std::floor(chart.X(block.first)),
                        std::floor(chart.Y(static_cast<double>(block.offset) + block.bytes))};
    const ImVec2 max = {std::max(std::floor(chart.X(block.last + 1.0)), min.x + 1),
                        std::max(std::floor(chart.Y(block.offset)), min.y + 1)};
    if (max.x <= chart.min().x || min.x >= chart.max().x || max.y <= chart.min().y || min.y > chart.max().y) continue;
    if (max.x - min.x <= kSliver || max.y - min.y <= kSliver) {
      const int left = (min.x - origin.x) / kSliver;
      const int right = (max.x - 1 - origin.x) / kSliver;
      const int top = std::max(min.y - origin.y, 0.0f) / kSliver;
      const int bottom = (max.y - 1 - origin.y) / kSliver;
      if (covered[top * columns + left] && covered[bottom * columns + right] &&
          covered[(top + bottom) / 2 * columns + (left + right) / 2]) {
        continue;
      }
      for (int row = top; row <= bottom; ++row)
        std::fill_n(covered.begin() + row * columns + left, right - left + 1, true);
    }
    boxes.push_back({id, min, max});
  }
  return boxes;
}

class Memory : public BasePanel {
 public:
  explicit Memory(const Context& context);

  void Draw() override;

 private:
  const char* time_unit() const { return state_.index().plan() ? "kernel" : "op"; }
  void DrawSummary(const MemoryMap& memory);
  void DrawMap(const MemoryMap& memory);
  void DrawBlocks(const MemoryMap& memory, const Chart& chart);
  void DrawBuffers(const MemoryMap& memory);

  int listing_ = kAtPeak;
  TableOptions::Sort sort_ = {.column = kSize};
  Range times_;
  Range offsets_;
  Highlight selection_;
  Highlight hover_;
  int revealed_ = 0;
  Palette palette_;
  Cached<std::vector<Box>> boxes_;
  Cached<std::vector<Box>> lit_boxes_;
  Cached<std::vector<int>> rows_;
  Cached<int> selected_row_;
};

Memory::Memory(const Context& context) : BasePanel(PanelId::kMemory, context) {
  AddChoice("list", "List", ImGuiKey_M, kListings, &listing_);
  AddCommand("peak", "Select what runs at the peak", {ImGuiKey_P},
             [this] { state_.Select(results_->memory().peak_item); });
  AddViewCommands({.zoom = [this](double factor) { times_.Zoom(factor), offsets_.Zoom(factor); },
                   .pan = [this](int right, int down) { times_.Pan(right), offsets_.Pan(-down); },
                   .fit = [this] { times_.Fit(), offsets_.Fit(); }},
                  /*two_dimensional=*/true);
}

void Memory::Draw() {
  const MemoryMap& memory = results_->memory();
  if (memory.blocks.empty()) {
    return EmptyState(Icon::kLayers, "This step keeps nothing between its kernels",
                      absl::StrCat("Its parameters take ", FormatBytes(memory.parameter_bytes), " and its inputs ",
                                   FormatBytes(memory.input_bytes), ". Open a training run to see an arena."));
  }
  selection_.Update(state_, state_.selection(), state_.shared_index());
  hover_.Update(state_, state_.hovered(), state_.shared_index());
  DrawSummary(memory);
  Split({0.62f, 0.62f}, [&] { DrawMap(memory); }, [&] { DrawBuffers(memory); });
}

void Memory::DrawSummary(const MemoryMap& memory) {
  if (memory.planned) {
    const double excess = static_cast<double>(memory.arena_bytes) / std::max<int64_t>(memory.lower_bound, 1) - 1;
    Figure("Arena", FormatBytes(memory.arena_bytes), "The one block that holds all of the step's temporary buffers");
    Figure("Lower bound", FormatBytes(memory.lower_bound),
           "What is alive at the peak: no arena for this order of kernels could be smaller");
    Figure("Excess", FormatShare(excess), "How much larger the arena is than its lower bound");
  } else {
    Figure("Peak", FormatBytes(memory.lower_bound),
           "An eager step has no arena. Each result is taken to live until its last use.");
  }
  Figure("Parameters", FormatBytes(memory.parameter_bytes), "These live on from step to step");
  Figure("Other inputs", FormatBytes(memory.input_bytes), "The batch, the optimiser's state and the like");
  const std::string source = memory.planned ? "planned" : "estimated";
  NoteAtRight(state_.run().has_steps() ? absl::StrCat("step ", FormatCount(state_.step()), " · ", source) : source);
}

void Memory::DrawMap(const MemoryMap& memory) {
  times_.SetExtent(0, memory.live_bytes.size(), 2);
  offsets_.SetExtent(0, memory.arena_bytes * 1.04, 64);
  if (std::exchange(revealed_, state_.selection_version()) != state_.selection_version()) {
    const auto lit = std::ranges::find_if(memory.blocks, [&](const auto& block) { return selection_.Has(block.item); });
    if (lit != memory.blocks.end()) {
      times_.Reveal(lit->first, lit->last + 1.0);
      offsets_.Reveal(lit->offset, static_cast<double>(lit->offset) + lit->bytes);
    }
  }
  const bool has_legend = ImGui::GetContentRegionAvail().y > 240;
  const float height = has_legend ? ImGui::GetContentRegionAvail().y - FamilyLegendHeight() : 0;
  if (const Chart chart("arena", {0, height}, {.range = &times_, .unit = Unit::kCount, .title = time_unit()},
                        {.range = &offsets_, .unit = Unit::kBytes});
      chart) {
    DrawBlocks(memory, chart);
  }
  if (has_legend) FamilyLegend();
}

void Memory::DrawBlocks(const MemoryMap& memory, const Chart& chart) {
  const Theme& theme = CurrentTheme();
  const auto bits = [](double number) { return std::bit_cast<int64_t>(number); };
  const std::vector<Box>& boxes = boxes_.Get(
      {state_.index_version(), bits(times_.low()), bits(times_.high()), bits(offsets_.low()), bits(offsets_.high()),
       bits(chart.min().x), bits(chart.min().y), bits(chart.max().x), bits(chart.max().y)},
      [&] { return BoxesOf(memory, chart, [](const auto&) { return true; }); });
  const std::vector<Box>& lit_boxes = lit_boxes_.Get({boxes_.version(), selection_.version(), hover_.version()}, [&] {
    return BoxesOf(memory, chart,
                   [&](const auto& block) { return selection_.Has(block.item) || hover_.Has(block.item); });
  });

  const MemoryMap::Block* under_pointer = nullptr;
  for (const Box& box : boxes) {
    const MemoryMap::Block& block = memory.blocks[box.block];
    DrawBlock(chart, box.min, box.max, palette_.Of(state_.shared_index(), block.item), block.label);
    if (chart.hovered() && ImGui::IsMouseHoveringRect(box.min, box.max)) under_pointer = &block;
  }
  for (const Box& box : lit_boxes) {
    const Color color = selection_.Has(memory.blocks[box.block].item) ? theme.accent : theme.text;
    chart.list()->AddRect({box.min.x - 1, box.min.y - 1}, {box.max.x + 1, box.max.y + 1}, color, 0, 0, 2);
  }
  chart.MarkX(memory.peak_time + 0.5, theme.text, "peak");
  if (memory.planned) chart.MarkY(memory.lower_bound, theme.secondary, "lower bound");

  if (!chart.hovered()) return;
  const int time = std::clamp<double>(chart.pointer_x(), 0, memory.live_bytes.size() - 1);
  const std::string alive = absl::StrCat(FormatBytes(memory.live_bytes[time]), " alive in ", time_unit(), " ", time);
  if (under_pointer == nullptr) return Preview(alive);
  const Item item = under_pointer->item;
  const std::string type =
      item.kind == Item::Kind::kValue ? record::TypeOf(state_.index().graph().values[item.id]) : "";
  Preview(under_pointer->label,
          {type, absl::StrCat(FormatBytes(under_pointer->bytes), " at offset ", FormatCount(under_pointer->offset)),
           absl::StrCat("from ", time_unit(), " ", under_pointer->first, " to ", under_pointer->last), alive});
  state_.Hover(item);
  if (chart.clicked() && item) state_.Select(item);
}

void Memory::DrawBuffers(const MemoryMap& memory) {
  const Index& index = state_.index();
  Segmented(kListings, &listing_);
  if (memory.peak_item) {
    ImGui::SameLine();
    if (Link(TitleOf(index, memory.peak_item), {.font = Font::kSmall})) state_.Select(memory.peak_item);
    Tooltip("What runs at the peak", "P");
  }
  const std::vector<int>& rows = rows_.Get({state_.index_version(), listing_, sort_.column, sort_.descending}, [&] {
    const int count = listing_ == kAtPeak ? memory.at_peak.size() : memory.blocks.size();
    const auto block_in = [&](int row) { return listing_ == kAtPeak ? memory.at_peak[row] : row; };
    std::vector<int> order =
        sort_.column == kName
            ? OrderBy(count, sort_, [&](int row) { return std::string_view(memory.blocks[block_in(row)].label); })
            : OrderBy(count, sort_, [&](int row) -> double {
                const MemoryMap::Block& block = memory.blocks[block_in(row)];
                return sort_.column == kSize ? block.bytes : block.last - block.first;
              });
    std::ranges::transform(order, order.begin(), block_in);
    return order;
  });
  const auto item_in = [&](int row) { return memory.blocks[rows[row]].item; };
  const int selected = selected_row_.Get({rows_.version(), selection_.version()},
                                         [&] { return selection_.RowAmong(rows.size(), item_in); });
  const std::string longest = absl::StrCat(memory.live_bytes.size(), "–", memory.live_bytes.size());
  const TableEvent event = Table(
      "buffers",
      {{"Buffer"},
       {"Size", 68, true},
       {"Alive", std::max(TextWidth(longest, Numeric()), 44.0f), true,
        "The first and the last kernel or op that needs it"}},
      {.rows = static_cast<int>(rows.size()), .selected = selected, .sort = &sort_}, [&](int row) {
        const MemoryMap::Block& block = memory.blocks[rows[row]];
        CellWithNote(block.label, PathStyle(selection_.Has(block.item)),
                     block.item.kind == Item::Kind::kValue ? record::TypeOf(index.graph().values[block.item.id]) : "");
        Cell(FormatBytes(block.bytes));
        Cell(absl::StrCat(block.first, "–", block.last), Secondary());
      });
  Obey(event, index, item_in);
}

}  // namespace

std::unique_ptr<Panel> MakeMemory(const Context& context) { return std::make_unique<Memory>(context); }

}  // namespace nnc::viewer::panels
