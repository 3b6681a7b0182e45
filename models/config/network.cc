#include "models/config/network.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/config/graph.h"
#include "models/config/layer_table.h"
#include "models/layers/selector.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace configuration {
namespace {

// An entry in its long form.
Json AsObject(const Json& entry) {
  return entry.is_array() ? entry.Replaced(Json::Object{{"layers", entry}}) : WithType(entry);
}

struct Made {
  Module module;
  int64_t layers = 0;  // How many a call of it runs, itself included.
};

// The layers so far of one list, and of those around it within a block.
struct Level {
  std::string PathOf(std::string_view name) const { return absl::StrCat(path, path.empty() ? "" : ".", name); }

  // Splits a path into the earlier layer that it starts with, and the rest.
  std::pair<Made, std::string_view> Find(const Json& reference) const {
    const std::string_view text = reference.AsString();
    const std::string_view name = text.substr(0, text.find('.'));
    for (const Level* level = this; level != nullptr; level = level->outer) {
      const auto found = level->earlier.find(name);
      if (found != level->earlier.end()) return {found->second, text.substr(std::min(name.size() + 1, text.size()))};
    }
    Words names;
    for (const Level* level = this; level != nullptr; level = level->outer) {
      for (const std::string& other : std::views::keys(level->earlier)) names.emplace_back(other);
    }
    reference.Fail(absl::StrCat("no earlier layer is named ", Quoted(name), Suggestion(name, names)));
  }

  const Level* outer = nullptr;
  std::string path;
  int depth = 0;
  // The copies of a named repeat are not written as a list, so their numbers must not hide those of the list around it.
  bool is_repeat = false;
  std::map<std::string, Made, std::less<>> earlier;
};

class Builder {
 public:
  Builder(const Json& blocks, Arguments& arguments) : arguments_(arguments) {
    for (const auto& [name, definition] : blocks.members()) {
      const Json block = AsObject(definition);
      block.AllowOnly({"args", "inputs", "layers", "outputs"});
      if (const Json* args = block.Find("args")) {
        CheckDefaults(*args);
        for (const auto& [arg, fallback] : args->members()) {
          if (std::ranges::count(kCommonKeys, arg) > 0)
            fallback.Fail("every layer has this key, so it cannot be an argument");
        }
      }
      blocks_.emplace(name, block);
    }
  }

  Module MakeRoot(const Json& value) {
    const Json entry = AsObject(arguments_.Fill(value));
    CheckKeys(entry);
    for (const char* key : {"name", "from", "if", "unless", "repeat"}) {
      if (entry.Find(key) != nullptr) entry[key].Fail("this is only for an entry in a list of layers");
    }
    return Make(entry, Level(), "").module;
  }

 private:
  void CheckKeys(const Json& entry) const {
    const Json* type = entry.Find("type");
    Words keys = {"name", "from", "if", "unless", "repeat"};
    if (type != nullptr) {
      keys.insert(keys.end(), {"type", "tie", "init", "frozen"});
      return AllowOptions(entry, type->AsString(), OptionsOf(*type), keys);
    }
    if (entry.Find("layers") != nullptr) {
      keys.insert(keys.end(), {"layers", "inputs", "outputs", "tie", "init", "frozen"});
    } else if (entry.Find("reuse") != nullptr) {
      keys.emplace_back("reuse");
    } else {
      // A misspelt "type" is likelier to be a string than the options beside it are.
      for (const auto& [key, value] : entry.members()) {
        if (std::ranges::count(kCommonKeys, key) > 0 || key == "inputs" || key == "outputs") continue;
        if (!value.is_string() && !value.is_array()) continue;
        entry.Fail(absl::StrCat("a layer needs \"type\", \"layers\" or \"reuse\", and has only ", Quoted(key),
                                Suggestion(key, {"type", "layers", "reuse"})));
      }
      entry.Fail(R"(a layer needs "type", "layers" or "reuse")");
    }
    entry.AllowOnly(keys);
  }

  // For what is turned off, where a typo would otherwise lie in wait.
  void CheckInside(const Json& entry) const {
    if (entry.Find("layers") == nullptr) return;
    for (const Json& item : entry["layers"].items()) {
      const Json inner = AsObject(item);
      CheckKeys(inner);
      CheckInside(inner);
    }
  }

  Words OptionsOf(const Json& type) const {
    const std::string& name = type.AsString();
    if (const auto block = blocks_.find(name); block != blocks_.end()) {
      const Json* args = block->second.Find("args");
      if (args == nullptr) return {};
      const auto names = std::views::keys(args->members());
      return {names.begin(), names.end()};
    }
    if (const LayerType* layer = FindLayerType(name)) return {layer->options.begin(), layer->options.end()};
    const std::vector<std::string> types = LayerTypes();
    Words known(types.begin(), types.end());
    for (const std::string& block : std::views::keys(blocks_)) known.emplace_back(block);
    type.Fail(absl::StrCat("there is no layer or block ", Quoted(name), Suggestion(name, known)));
  }

  void CheckRoom(const Json& entry, int64_t layers) const {
    if (count_ + layers > kMaxLayers) entry.Fail(absl::StrCat("the model has more than ", kMaxLayers, " layers"));
  }

  void Count(const Json& entry, int64_t layers) {
    CheckRoom(entry, layers);
    count_ += layers;
  }

  // One copy of the entry, which will be called `name` in `level`.
  Made Make(const Json& entry, const Level& level, std::string_view name) {
    if (const Json* reference = entry.Find("reuse")) {
      auto found = level.Find(*reference);
      Made& made = found.first;
      if (!found.second.empty()) Blame(*reference, [&] { made.module = made.module.child(found.second); });
      Count(entry, made.layers);
      return made;
    }
    const int64_t before = count_;
    Count(entry, 1);
    Level inner = {.outer = &level, .path = level.PathOf(name), .depth = level.depth + 1};
    Module module;
    if (const Json* type = entry.Find("type"); type == nullptr) {
      module = MakeList(entry, inner).OfKind("layers");
    } else if (const auto block = blocks_.find(type->AsString()); block != blocks_.end()) {
      inner.outer = nullptr;
      module = MakeList(Instantiate(block->second, entry), inner).OfKind(block->first);
    } else {
      Blame(entry, [&] { module = FindLayerType(type->AsString())->make(entry).OfKind(type->AsString()); });
    }
    if (const Json* ties = entry.Find("tie")) Tie(module, *ties, level);
    if (const Json* initializers = entry.Find("init")) Initialize(module, *initializers);
    if (const Json* frozen = entry.Find("frozen")) Freeze(module, frozen->AsBool());
    return {module, count_ - before};
  }

  Json Instantiate(const Json& block, const Json& entry) {
    Arguments::Values values;
    if (const Json* args = block.Find("args")) {
      const Json defaults = arguments_.Fill(*args);
      values.insert(defaults.members().begin(), defaults.members().end());
    }
    for (const auto& [key, value] : entry.members()) {
      if (values.contains(key)) values[key] = value;
    }
    for (const auto& [key, value] : values) {
      if (value.is_null()) entry.Fail(absl::StrCat("the key ", Quoted(key), " is missing"));
    }
    return arguments_.Fill(block, values);
  }

  Module MakeList(const Json& description, Level& level) {
    if (level.depth > kMaxNesting) {
      description.Fail(absl::StrCat("lists and blocks lie more than ", kMaxNesting, " deep; does a block use itself?"));
    }
    Graph graph(description);
    int64_t position = 0;
    for (const Json& item : description["layers"].items()) {
      const Json entry = AsObject(item);
      CheckKeys(entry);
      const Json* repeat = entry.Find("repeat");
      const int64_t copies = repeat != nullptr ? repeat->AsInt(0, kMaxLayers) : 1;
      const Json* name = entry.Find("name");
      if (!IsOn(entry) || (copies == 0 && name == nullptr)) {
        CheckInside(entry);
        graph.Skip(entry);
      } else if (name == nullptr) {
        AddCopies(entry, copies, position, entry.Find("from"), graph, level);
      } else {
        const std::string& text = ReadName(*name);
        const Made made = repeat != nullptr ? MakeRun(entry, copies, level, text) : Make(entry, level, text);
        Add(entry, text, made, entry.Find("from"), graph, level);
      }
      // What is turned off keeps its positions, so that a condition renames no parameter.
      position += name != nullptr ? 1 : copies;
    }
    return std::move(graph).Finish(description.Find("outputs"));
  }

  // A repeat with a name is a list of its own.
  Made MakeRun(const Json& entry, int64_t copies, const Level& level, std::string_view name) {
    const int64_t before = count_;
    Count(entry, 1);
    Level inner = {.outer = &level, .path = level.PathOf(name), .depth = level.depth, .is_repeat = true};
    Graph graph(entry.Replaced(Json::Object()));
    AddCopies(entry, copies, 0, nullptr, graph, inner);
    return {std::move(graph).Finish(nullptr).OfKind("layers"), count_ - before};
  }

  void AddCopies(const Json& entry, int64_t copies, int64_t position, const Json* from, Graph& graph, Level& level) {
    for (int64_t i = 0; i < copies; ++i) {
      const std::string name = absl::StrCat(position + i);
      if (i > 0) arguments_.Spend(entry);
      const Made made = Make(entry, level, name);
      if (i == 0) CheckRoom(entry, (copies - 1) * made.layers);
      Add(entry, name, made, i == 0 ? from : nullptr, graph, level);
    }
  }

  static void Add(const Json& entry, const std::string& name, const Made& made, const Json* from, Graph& graph,
                  Level& level) {
    graph.Add(entry, name, level.PathOf(name), made.module, from);
    if (!level.is_repeat) level.earlier.emplace(name, made);
  }

  static void Tie(const Module& module, const Json& ties, const Level& level) {
    for (const auto& tie : ties.members()) {
      const auto source = level.Find(tie.second);
      Blame(tie.second, [&] { module.slot(tie.first).TieTo(source.first.module.slot(source.second)); });
    }
  }

  // Inner layers are made first, and keep their own.
  void Initialize(const Module& module, const Json& initializers) {
    if (std::ssize(initializers.members()) > kMaxGroups)
      initializers.Fail(absl::StrCat("more than ", kMaxGroups, " keys"));
    for (const auto& member : std::views::reverse(initializers.members())) {
      const auto initialize = ReadInitializer(member.second);
      Blame(member.second, [&] {
        for (const Selector::Match& match : Selector(member.first).In(module)) {
          bool is_new = true;
          for (const Module::Slot& slot : match.slots) is_new &= initialized_.insert(slot.tensor).second;
          if (is_new) match.slots.front().tensor->Initialize(initialize);
        }
      });
    }
  }

  // Likewise.
  void Freeze(const Module& module, bool frozen) {
    for (const Module::Slot& slot : module.Slots()) {
      if (frozen_or_not_.insert(slot.tensor).second && frozen) slot.tensor->Freeze(true);
    }
  }

  Arguments& arguments_;
  std::map<std::string, Json, std::less<>> blocks_;
  std::set<const ModuleTensor*> initialized_;
  std::set<const ModuleTensor*> frozen_or_not_;
  int64_t count_ = 0;
};

}  // namespace

Module MakeNetwork(const Json& model, const Json& blocks, Arguments& arguments) {
  // It must be a list, since only that can tell which layer an error arose in.
  if (model.is_object()) model.AllowOnly({"inputs", "layers", "outputs", "init", "frozen"});
  (model.is_object() ? model["layers"] : model).items();
  return Builder(blocks, arguments).MakeRoot(model);
}

}  // namespace configuration

Module MakeLayer(const Json& layer) {
  configuration::Arguments arguments;
  return configuration::Builder(Json::Object(), arguments).MakeRoot(layer);
}

}  // namespace nnc
