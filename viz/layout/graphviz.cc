#include "viz/layout/graphviz.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "viz/record/descriptor.h"

namespace nnc::layout {
namespace {

using Clock = std::chrono::steady_clock;
using record::Descriptor;

constexpr size_t kMaxOutputBytes = size_t{16} << 20;
constexpr int kMillisecondsBetweenChecks = 10;

// In a process group of its own. Returns 0 if it cannot be started.
pid_t Spawn(std::string program, const Descriptor& input, const Descriptor& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::string format = "-Tplain";
  const std::array<char*, 3> arguments = {program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? child : 0;
}

std::optional<std::string> ReadUntilClosed(const Descriptor& pipe, Clock::time_point deadline,
                                           const std::stop_token& stop) {
  std::string text;
  std::array<char, 4096> chunk;
  while (Clock::now() < deadline && !stop.stop_requested() && text.size() < kMaxOutputBytes) {
    pollfd waiting = {.fd = pipe.get(), .events = POLLIN};
    if (poll(&waiting, 1, kMillisecondsBetweenChecks) <= 0) continue;
    const ssize_t size = read(pipe.get(), chunk.data(), chunk.size());
    if (size == 0) return text;
    if (size > 0) text.append(chunk.data(), size);
  }
  return std::nullopt;
}

std::optional<std::string> OutputFor(const Graphviz& graphviz, const std::string& text, const std::stop_token& stop) {
  // A file, so that a child that does not read can neither block this thread nor raise SIGPIPE.
  const Descriptor input(memfd_create("graph", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (pwrite(input.get(), text.data(), text.size(), 0) != std::ssize(text) || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return std::nullopt;
  }
  const Descriptor pipe(ends[0]);
  const pid_t child = Spawn(graphviz.program, input, Descriptor(ends[1]));
  if (child == 0) return std::nullopt;
  std::optional<std::string> output = ReadUntilClosed(pipe, Clock::now() + graphviz.limit, stop);
  kill(-child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return output;
}

std::string EndOf(int vertex, int port) {
  return port == kNone ? absl::StrCat(vertex) : absl::StrCat(vertex, ":p", port);
}

}  // namespace

Graphviz FindGraphviz() {
  const char* path = std::getenv("PATH");
  std::vector<std::string> folders = absl::StrSplit(path == nullptr ? "" : path, ':');
  if (Dl_info abseil; dladdr(reinterpret_cast<void*>(&absl::SimpleAtod), &abseil) != 0) {
    std::error_code unknown;
    folders.push_back(std::filesystem::canonical(abseil.dli_fname, unknown).parent_path().parent_path() / "bin");
  }
  for (const std::string& folder : folders) {
    const std::string program = folder + "/dot";
    if (folder.starts_with('/') && access(program.c_str(), X_OK) == 0) return {program};
  }
  return {};
}

std::optional<Order> AskGraphviz(const Graphviz& graphviz, const Layers& layers, const std::stop_token& stop) {
  const std::optional<std::string> output = OutputFor(graphviz, ToDot(layers), stop);
  return output ? ReadOrder(*output, layers) : std::nullopt;
}

std::string ToDot(const Layers& layers) {
  // Only the order is wanted, so it need not refine positions or route edges.
  std::string text = "digraph {\ngraph [splines=none nslimit=0]\nnode [shape=box label=\"\"]\n";
  std::vector<int> last_ports(layers.vertices.size(), kNone);
  for (const Layers::Segment& segment : layers.segments) {
    last_ports[segment.upper] = std::max(last_ports[segment.upper], segment.upper_port);
    last_ports[segment.lower] = std::max(last_ports[segment.lower], segment.lower_port);
  }
  for (int vertex = 0; const int last_port : last_ports) {
    std::string cells;
    for (int port = 0; port <= last_port; ++port) absl::StrAppend(&cells, "<td port=\"p", port, "\"></td>");
    absl::StrAppend(&text, vertex++);
    if (!cells.empty()) absl::StrAppend(&text, " [label=<<table><tr>", cells, "</tr></table>>]");
    text += '\n';
  }
  // Every edge can span exactly one rank, so the ranks that it finds are the rows.
  for (const Layers::Segment& segment : layers.segments) {
    absl::StrAppend(&text, EndOf(segment.upper, segment.upper_port), " -> ", EndOf(segment.lower, segment.lower_port),
                    "\n");
  }
  return text + "}\n";
}

std::optional<Order> ReadOrder(std::string_view plain, const Layers& layers) {
  if (!plain.ends_with("\nstop\n")) return std::nullopt;
  std::vector<double> xs(layers.vertices.size(), NAN);
  for (const std::string_view line : absl::StrSplit(plain, '\n')) {
    if (!line.starts_with("node ")) continue;
    const std::array<std::string_view, 3> words = absl::StrSplit(line, ' ');
    size_t vertex = 0;
    if (!absl::SimpleAtoi(words[1], &vertex) || vertex >= xs.size() || !std::isnan(xs[vertex]) ||
        !absl::SimpleAtod(words[2], &xs[vertex])) {
      return std::nullopt;
    }
  }
  if (!std::ranges::all_of(xs, [](double x) { return std::isfinite(x); })) return std::nullopt;
  // It does not know that the backward pass belongs on the right, so the mirror image may suit better.
  Order order = OrderBy(layers, xs);
  for (double& x : xs) x = -x;
  Order mirrored = OrderBy(layers, xs);
  return CountCrossings(layers, mirrored) < CountCrossings(layers, order) ? std::move(mirrored) : std::move(order);
}

}  // namespace nnc::layout
