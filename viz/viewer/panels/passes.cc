// What the compiler did: the ops as written beside the kernels that each pass leaves, and why.

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/viewer/panels/base.h"
#include "viz/viewer/panels/parts.h"

namespace nnc::viewer::panels {
namespace {

using analysis::Fate;

enum Filter : uint8_t { kAll, kSelected, kChanged, kRefused, kRemoved };
const std::vector<std::string_view> kFilters = {"all ops", "selected ops", "changed ops", "refused fusions",
                                                "removed ops"};
enum Detail : uint8_t { kWhy, kIr, kSource };
const std::vector<std::string_view> kDetails = {"Why", "IR", "Source"};

// Which ops and kernels belong to the selection, in the plan as one pass leaves it.
struct Linked {
  std::vector<bool> ops;
  std::vector<bool> kernels;
  int kernel = kNone;  // The one to explain.
};

// The rows of ops that pass the filter.
struct Rows {
  std::vector<int> ops;
  int selected = -1;
};

class Passes : public BasePanel {
 public:
  explicit Passes(const Context& context);

  void Draw() override;
  std::string TextToCopy() const override { return detail_ == kWhy ? "" : std::string(Code()); }

 private:
  // Null for the plan as it runs.
  const record::Explanation::Stage* stage() const;
  const std::vector<record::Kernel>& kernels() const {
    return stage() ? stage()->kernels : state_.index().plan()->kernels;
  }
  const record::Receipt* ReceiptInStage(int op) const;
  void StepPass(int direction);
  Linked FindLinked() const;
  Rows FindRows(const Linked& linked);
  std::string_view Code() const;

  void DrawToolbar();
  void DrawWritten(const Linked& linked);
  void DrawKernels(const Linked& linked);
  void DrawWhy(const Linked& linked);
  void DrawRefusal(int op, bool name_it);
  void DrawCode();

  std::shared_ptr<const record::Explanation> explanation_;
  std::shared_ptr<const record::GeneratedSource> source_;
  // Those of an earlier pass are no items of the program, so only this panel knows that one is chosen.
  struct {
    int kernel = kNone;
    int pass = kNone;
    int selection_version = -1;
    int index_version = -1;
  } earlier_;
  int pass_ = kNone;  // kNone is the plan as it runs.
  int filter_ = kAll;
  int detail_ = kWhy;
  int kernel_ = kNone;  // In the plan as it runs, the one whose code is shown.
  float scroll_ = 0;
  Cached<Linked> linked_;
  Cached<Rows> rows_;
  Cached<bool> asked_;
  Cached<std::vector<std::string>> code_;
};

Passes::Passes(const Context& context) : BasePanel(PanelId::kPasses, context) {
  AddCommand("previous", "Previous pass", {ImGuiMod_Shift | ImGuiKey_LeftArrow}, [this] { StepPass(-1); });
  AddCommand("next", "Next pass", {ImGuiMod_Shift | ImGuiKey_RightArrow}, [this] { StepPass(1); });
  AddChoice("filter", "List", ImGuiKey_L, kFilters, &filter_);
  AddChoice("detail", "Show", ImGuiKey_M, kDetails, &detail_);
  AddCommand("scroll_up", "Scroll the code up", {ImGuiMod_Ctrl | ImGuiKey_UpArrow}, [this] { scroll_ -= 96; });
  AddCommand("scroll_down", "Scroll the code down", {ImGuiMod_Ctrl | ImGuiKey_DownArrow}, [this] { scroll_ += 96; });
  AddCommand("show_code", "Show the selected kernel's code", {}, [this] {
    pass_ = kNone;
    if (detail_ == kWhy) detail_ = kIr;
    state_.Show(id());
  });
}

const record::Explanation::Stage* Passes::stage() const {
  return explanation_ && pass_ != kNone && pass_ < explanation_->stages.size() ? &explanation_->stages[pass_] : nullptr;
}

const record::Receipt* Passes::ReceiptInStage(int op) const {
  for (const int position : state_.index().receipts_of(op)) {
    const record::Receipt& receipt = state_.index().plan()->receipts[position];
    if (stage() == nullptr || receipt.pass == stage()->pass) return &receipt;
  }
  return nullptr;
}

void Passes::StepPass(int direction) {
  const int count = explanation_ ? explanation_->stages.size() : 0;
  pass_ = std::clamp((stage() ? pass_ : count) + direction, 0, count);
  if (pass_ == count) pass_ = kNone;
}

Linked Passes::FindLinked() const {
  const std::vector<record::Kernel>& all = kernels();
  Linked linked = {.ops = std::vector<bool>(state_.index().graph().ops.size()),
                   .kernels = std::vector<bool>(all.size())};
  if (stage() == nullptr && state_.selection().kind == Item::Kind::kKernel) linked.kernel = state_.selection().id;
  if (stage() != nullptr && earlier_.pass == pass_ && earlier_.selection_version == state_.selection_version() &&
      earlier_.index_version == state_.index_version()) {
    linked.kernel = earlier_.kernel;
  }
  if (linked.kernel != kNone) {
    for (const int op : all[linked.kernel].ops) linked.ops[op] = true;
    linked.kernels[linked.kernel] = true;
    return linked;
  }
  for (const int op : state_.selected_ops()) linked.ops[op] = true;
  for (int kernel = static_cast<int>(all.size()) - 1; kernel >= 0; --kernel) {
    linked.kernels[kernel] = std::ranges::any_of(all[kernel].ops, [&](int op) { return linked.ops[op]; });
    if (linked.kernels[kernel]) linked.kernel = kernel;
  }
  // Of an op's several kernels, the one that its fate speaks of.
  if (stage() == nullptr && state_.selected_ops().size() == 1)
    linked.kernel = results_->fates()[state_.selected_ops()[0]].kernel;
  return linked;
}

Rows Passes::FindRows(const Linked& linked) {
  const std::vector<Fate>& fates = results_->fates();
  Rows rows;
  for (int op = 0; op < fates.size(); ++op) {
    const Fate::Kind kind = fates[op].kind;
    if (filter_ == kSelected && !linked.ops[op]) continue;
    if (filter_ == kChanged && (stage() ? ReceiptInStage(op) == nullptr : kind == Fate::Kind::kAlone)) continue;
    if (filter_ == kRefused && fates[op].refusal.empty()) continue;
    if (filter_ == kRemoved && kind != Fate::Kind::kFolded && kind != Fate::Kind::kMerged && kind != Fate::Kind::kDead)
      continue;
    if (linked.ops[op] && rows.selected < 0) rows.selected = rows.ops.size();
    rows.ops.push_back(op);
  }
  return rows;
}

void Passes::Draw() {
  const Index& index = state_.index();
  kernel_ = kNone;
  if (index.plan() == nullptr) {
    return EmptyState(Icon::kLayers, "This step runs eagerly, each op as it is written",
                      "Wrap the step in nnc::Compile to see what is fused, folded and removed, pass by pass.");
  }
  explanation_ = results_->explanation();
  results_->fates();
  DrawToolbar();
  const Linked& linked =
      linked_.Get({results_->fates_version(), state_.selection_version(), pass_}, [&] { return FindLinked(); });
  if (stage() == nullptr) kernel_ = linked.kernel;

  const float width = ImGui::GetContentRegionAvail().x - 2 * kGrid;
  const float share = detail_ == kWhy ? 0.35f : 0.27f;
  {
    const Region region("written", {width * share, 0});
    DrawWritten(linked);
  }
  ImGui::SameLine(0, kGrid);
  {
    const Region region("kernels", {width * (share - 0.04f), 0});
    DrawKernels(linked);
  }
  ImGui::SameLine(0, kGrid);
  const Region region("detail");
  Segmented(kDetails, &detail_);
  if (linked.kernel != kNone)
    NoteAtRight(absl::StrCat("kernel ", linked.kernel, stage() ? " after " + stage()->pass : ""));
  const Region body(std::string(kDetails[detail_]).c_str());
  if (scroll_ != 0) ImGui::SetScrollY(ImGui::GetScrollY() + std::exchange(scroll_, 0));
  detail_ == kWhy ? DrawWhy(linked) : DrawCode();
}

void Passes::DrawToolbar() {
  std::vector<std::string_view> names;
  float width = 0;
  for (const auto& each : explanation_ ? explanation_->stages : std::span<const record::Explanation::Stage>()) {
    names.push_back(each.pass);
  }
  names.emplace_back("as run");
  for (const std::string_view name : names) width += ButtonWidth(name);
  const int last = static_cast<int>(names.size()) - 1;
  int chosen = stage() ? pass_ : last;
  width + 140 < ImGui::GetContentRegionAvail().x ? Segmented(names, &chosen) : Dropdown("pass", names, &chosen);
  pass_ = chosen == last ? kNone : chosen;
  SameLineIfFits(128);
  Dropdown("filter", kFilters, &filter_);
  if (explanation_) return;
  NoteAtRight(state_.run().connected() ? "The passes are on their way" : "The passes were not recorded");
}

void Passes::DrawWritten(const Linked& linked) {
  const Index& index = state_.index();
  const std::vector<Fate>& fates = results_->fates();
  const Rows& rows = rows_.Get({linked_.version(), filter_}, [&] { return FindRows(linked); });
  if (rows.ops.empty()) {
    return EmptyState(Icon::kNone, absl::StrCat("No ", kFilters[filter_]), "Choose another pass, or list all ops.");
  }
  const std::string title = absl::StrCat("As written: ", Counted(rows.ops.size(), "op"));
  const TableEvent event =
      Table("ops", {{title}, {stage() ? "In this pass" : "Fate", 80}},
            {.rows = static_cast<int>(rows.ops.size()), .selected = rows.selected}, [&](int row) {
              const int op = rows.ops[row];
              Cell(index.path(Item::Op(op)), PathStyle(linked.ops[op]));
              if (stage() == nullptr) {
                Cell(Name(fates[op].kind), Secondary());
                return Tooltip(Describe(index, fates[op]));
              }
              constexpr std::array kVerbs = {"dead", "merged", "inlined", "fused", "split", "copied", "tiled", "apart"};
              const record::Receipt* receipt = ReceiptInStage(op);
              Cell(receipt ? kVerbs[static_cast<int>(receipt->fate)] : "");
              if (receipt) Tooltip(Describe(index, *receipt));
            });
  Obey(event, index, [&](int row) { return Item::Op(rows.ops[row]); });
}

void Passes::DrawKernels(const Linked& linked) {
  const std::vector<record::Kernel>& all = kernels();
  const std::string title =
      absl::StrCat(stage() ? "After " + stage()->pass : "As run", ": ", Counted(all.size(), "kernel"));
  const float number_width = TextWidth(absl::StrCat(all.size()), Numeric());
  const TableEvent event = Table("kernels", {{"", number_width, true}, {title}, {"Ops", 28, true}},
                                 {.rows = static_cast<int>(all.size()), .selected = linked.kernel}, [&](int row) {
                                   TextStyle style = PathStyle(linked.kernels[row]);
                                   style.keep_end = false;
                                   Cell(absl::StrCat(row), Secondary());
                                   Cell(all[row].title, style);
                                   Cell(FormatCount(all[row].ops.size()), Secondary());
                                 });
  Obey(event, state_.index(), [&](int row) {
    return stage() == nullptr ? Item::Kernel(row) : Item::Op(all[row].ops.empty() ? kNone : all[row].ops.back());
  });
  if (stage() != nullptr && event.chosen >= 0) {
    if (all[event.chosen].ops.empty()) state_.Select(Item());
    earlier_ = {event.chosen, pass_, state_.selection_version(), state_.index_version()};
  }
}

void Passes::DrawRefusal(int op, bool name_it) {
  const Index& index = state_.index();
  const Fate& fate = results_->fates()[op];
  if (fate.refusal.empty()) return;
  Heading(name_it ? absl::StrCat(index.Label(Item::Op(op)), " is not fused with") : "Not fused with");
  if (const Item other = Item::Op(fate.apart_from)) {
    ImGui::SameLine(0, kGrid / 2);
    if (Link(index.path(other), {.keep_end = true})) state_.Select(other);
    if (ImGui::IsItemHovered()) state_.Hover(other);
  }
  Paragraph(fate.refusal);
}

void Passes::DrawWhy(const Linked& linked) {
  constexpr int kMostRefusals = 32;
  const Index& index = state_.index();
  const Item item = state_.selection();
  if (item && item.kind != Item::Kind::kKernel && state_.selected_ops().size() == 1) {
    const int op = state_.selected_ops()[0];
    Text(index.path(Item::Op(op)), {.font = Font::kStrong, .keep_end = true});
    Paragraph(Describe(index, results_->fates()[op]));
    DrawRefusal(op, /*name_it=*/false);
    const std::span<const int> receipts = index.receipts_of(op);
    if (!receipts.empty()) Heading("Pass by pass");
    for (const int position : receipts.first(std::min<size_t>(receipts.size(), kMostRefusals))) {
      const record::Receipt& receipt = index.plan()->receipts[position];
      Text(receipt.pass, Secondary(), 64);
      ImGui::SameLine();
      Paragraph(Describe(index, receipt));
    }
    return;
  }
  if (linked.kernel == kNone) {
    return Paragraph("Choose an op to see what became of it, or a kernel to light up the ops that it computes.",
                     Secondary());
  }
  const record::Kernel& kernel = kernels()[linked.kernel];
  Paragraph(kernel.title, {.font = Font::kStrong});
  Paragraph(kernel.ops.empty() ? "The compiler added this copy."
                               : absl::StrCat("Computes ", Counted(kernel.ops.size(), "written op"), "."));
  if (!kernel.body.empty()) Heading(absl::StrCat("For each of ", Counted(kernel.tiles, "tile")));
  for (const record::Kernel& inner : kernel.body) Text(inner.title);
  int shown = 0;
  for (const int op : kernel.ops) {
    if (!results_->fates()[op].refusal.empty() && ++shown <= kMostRefusals) DrawRefusal(op, /*name_it=*/true);
  }
}

std::string_view Passes::Code() const {
  if (kernel_ == kNone) return "";
  if (detail_ == kSource) return source_ ? std::string_view(source_->text) : "";
  return explanation_ && kernel_ < explanation_->listings.size() ? std::string_view(explanation_->listings[kernel_])
                                                                 : "";
}

void Passes::DrawCode() {
  if (stage() != nullptr)
    return Paragraph("Only the kernels that run have code. Choose \"as run\" above.", Secondary());
  if (kernel_ == kNone) return Paragraph("Choose a kernel to read its code.", Secondary());
  analysis::Run& run = state_.run();
  const int program = state_.index().program().id;
  source_ = run.SourceOf(program, kernel_);
  if (detail_ == kSource && !source_) {
    if (!run.connected()) {
      return Paragraph("This file does not have it. Attach to a live run, which prints the source of any kernel.",
                       Secondary());
    }
    asked_.Get({state_.index_version(), kernel_}, [&] {
      run.Send(record::WantSource{program, kernel_});
      return true;
    });
    return Paragraph("Waiting for the run to print it.", Secondary());
  }
  if (detail_ == kIr && !explanation_) {
    return Paragraph(run.connected() ? "Waiting for the run to explain its plan."
                                     : "This file does not have it. Attach to a live run.",
                     Secondary());
  }
  if (Code().empty()) return Paragraph("It has no code of its own: a library does the work.", Secondary());

  const int columns = CodeColumns(ImGui::GetContentRegionAvail().x - 2 * kGrid);
  const std::vector<std::string>& rows =
      code_.Get({state_.index_version(), kernel_, detail_, columns}, [&] { return WrapCode(Code(), columns); });
  ImDrawList* list = ImGui::GetWindowDrawList();
  const ImVec2 window = ImGui::GetWindowPos();
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const float width = ImGui::GetContentRegionAvail().x;
  list->AddRectFilled(window, {window.x + width, window.y + ImGui::GetWindowHeight()}, CurrentTheme().canvas, kCorner);
  const int first = std::max<int>(ImGui::GetScrollY() / kLineHeight - 1, 0);
  for (int row = first; row < rows.size() && (row - first - 2) * kLineHeight < ImGui::GetWindowHeight(); ++row) {
    const float y = corner.y + kGrid / 2 + row * kLineHeight;
    DrawText(list, {corner.x + kGrid, y}, rows[row], {.font = Font::kSmallMono}, width - kGrid);
  }
  ImGui::Dummy({width, rows.size() * kLineHeight + kGrid});
}

}  // namespace

std::unique_ptr<Panel> MakePasses(const Context& context) { return std::make_unique<Passes>(context); }

}  // namespace nnc::viewer::panels
