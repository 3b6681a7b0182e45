// A field over a list that follows what is typed, on top of the window: the palette, the search box, the file chooser.

#ifndef VIZ_VIEWER_PICKER_H_
#define VIZ_VIEWER_PICKER_H_

#include <imgui.h>

#include <functional>
#include <string>
#include <vector>

#include "viz/viewer/icons.h"

namespace nnc::viewer {

struct Choice {
  Icon icon = Icon::kNone;
  std::string text;
  std::string detail;
  std::string keys;
  bool enabled = true;
  // Called between frames. If it throws an Error, the picker opens again and shows that.
  std::function<void()> run;
  // What Tab puts in the field, and Enter too if there is nothing to run.
  std::string completion;
};

struct Listing {
  std::vector<Choice> choices;
  std::string note;
  bool is_failure = false;
};

struct PickerSource {
  Icon icon = Icon::kSearch;
  const char* hint = "";
  std::function<Listing(const std::string& query)> list;
};

class Picker {
 public:
  void Open(PickerSource source);
  void Close();
  bool is_open() const { return is_open_; }
  bool is_restless() const { return chosen_ != nullptr; }

  void RunChosen();
  void Draw();

 private:
  void SetQuery(std::string query);
  void DrawField();
  void DrawChoices();
  void Choose(int row, bool only_complete);

  PickerSource source_;
  bool is_open_ = false;
  std::string query_;
  Listing listing_;
  int row_ = 0;
  std::function<void()> chosen_;
  // ImGui keeps its own copy of a field's text, so to change that it takes a new field.
  int field_ = 0;
  bool field_was_active_ = false;
};

// Dims the window, and opens a box of this size over it. Returns false if the user clicked beside it or pressed Esc.
bool BeginOverlay(const char* id, ImVec2 size);
void EndOverlay();

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_PICKER_H_
