// Opens a line of source in the user's editor. No shell is involved, so a file's name is only ever an argument.

#ifndef VIZ_VIEWER_EDITOR_H_
#define VIZ_VIEWER_EDITOR_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace nnc::viewer {

// `editor` is words, perhaps in quotes: "code --reuse-window". If they have no {file}, where {line} may stand too, the
// file and the line follow in the way that this editor takes them.
std::vector<std::string> EditorCommand(std::string_view editor, const std::filesystem::path& file, int line);

// Starts $NNC_EDITOR, $VISUAL or $EDITOR and does not wait for it. Throws Error.
void OpenInEditor(const std::filesystem::path& file, int line);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_EDITOR_H_
