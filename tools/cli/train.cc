// nnc train: trains a model of the zoo or of a configuration file, in a folder from which it can resume.

#include "models/train/train.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "models/deploy/model_folder.h"
#include "models/train/processes.h"
#include "models/train/run_folder.h"
#include "models/zoo/zoo.h"
#include "nnc/core/threads.h"
#include "nnc/distributed/communicator.h"
#include "nnc/ops/random.h"
#include "tools/cli/commands.h"
#include "tools/cli/run_display.h"
#include "tools/cli/run_settings.h"
#include "tools/cli/run_watching.h"

namespace nnc::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxEpochs = 1'000'000;
constexpr const char* kRuns = "runs";

struct TrainFlags {
  RunFlags run;
  std::optional<std::string> out;
  bool resume = false;
  double checkpoint_seconds = 60;
  double timeout_seconds = 300;
  bool json = false;
  WatchFlags watch;
};

std::atomic<int> caught_signal = 0;

// A second one ends the program at once. mpirun passes on SIGUSR1 alone without a deadline.
void CatchStopSignals() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { caught_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    struct sigaction before = {};
    sigaction(signal, nullptr, &before);
    if (signal != SIGHUP || before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // As under nohup.
  }
}

// Paths that the user typed start where the run was started, and those of a configuration at its file.
Dataset ReadData(const RunSettings& settings) {
  const auto from_start = [&](const fs::path& path) {
    return fs::current_path() == settings.folder ? path.string() : (settings.folder / path).string();
  };
  const auto from_option = [&](const char* key, const std::string& path) {
    const fs::path base = settings.data_options.contains(key) ? "" : fs::path(settings.config.source()).parent_path();
    return path.empty() ? path : from_start(base / path);
  };
  DatasetOptions options = settings.DataOptions();
  options.test = from_option("test", options.test);
  const std::string path = settings.data.empty() ? from_option("path", options.path) : from_start(settings.data);
  return path.empty() ? SampleDataset(options) : ReadDataset(path, options);
}

// Data that comes with a test part gets three passes. Otherwise the held-out part says when to stop, and a small table
// gets small batches and many passes, to have enough steps.
void SettleDefaults(RunSettings& settings, const Dataset& data) {
  const auto rows = static_cast<uint64_t>(data.train.size());
  const bool has_own_test = !data.is_held_out && data.test.size() > 0;
  if (!settings.batch_size) {
    settings.batch_size =
        has_own_test ? 128 : std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor(rows / 16)), 16, 128);
  }
  if (!settings.epochs) settings.epochs = has_own_test ? 3 : 200;
  if (!settings.patience) settings.patience = data.is_held_out && data.test.size() > 0 ? 20 : 0;
}

// One process's part in a run. The first alone has the folder and prints.
class TrainCommand {
 public:
  TrainCommand(const TrainFlags& flags, Communicator* processes)
      : flags_(flags), processes_(processes), display_(flags.json) {}

  void Run() {
    if (processes_ != nullptr && !flags_.run.threads) SetThreadCount(processes_->cores());
    if (flags_.watch.view && is_first()) viewer_ = FindViewer();
    RunSettings settings = Settle();
    SetThreadCount(settings.threads);
    const Dataset data = ReadData(settings);
    if (!flags_.run.model && !flags_.resume && data.schema.prepared_shape().size() != 3) {
      Fail("the default model is for images; for this data, try `nnc train mlp`");
    }
    SettleDefaults(settings, data);
    const Config config = settings.config.Supply({{"outputs", absl::StrCat(data.schema.outputs())}});
    if (config.Inputs().size() > 1) {
      Fail(absl::StrCat(config.source(), ": nnc train gives a model one input and adds the loss, but this one takes ",
                        config.Inputs().size()));
    }
    Seed(settings.seed);
    const Module model = config.MakeModel();
    if (is_first() && !folder_) folder_.emplace(kRuns, RunName(flags_.run));

    TrainOptions options = OptionsFor(settings);
    options.on_checkpoint = [&](const TensorMap& weights) {
      SaveModelFolder(folder_->path(), config, weights, data.schema);
    };
    CatchStopSignals();
    const Probe probe = MakeProbe(settings);
    options.on_start = [&](const Progress& progress) {
      Start(settings, data, progress);
      Invite(probe);
    };
    const TrainResult result = Train(model, data, options);
    if (result.end == TrainResult::End::kStopped) probe.MarkStopped();
    if (is_first()) Conclude(result, options);
  }

 private:
  bool is_first() const { return internal::IsFirst(processes_); }

  RunSettings NewOrResumed() {
    const RunFlags& run = flags_.run;
    const int processes = processes_ != nullptr ? processes_->size() : 1;
    std::optional<fs::path> folder = flags_.out;
    if (!folder && flags_.resume) folder = RunFolder::Latest(kRuns, run.model ? RunName(run) : "");
    const std::string stored = folder ? folder_.emplace(*folder, flags_.resume).ReadSettings() : "";
    if (!stored.empty()) {
      RunSettings settings = RunSettings::Parse(stored, folder_->settings_path());
      notes_ = settings.Resume(run, processes);
      return settings;
    }
    // A command that says what to train may be one that was killed before it had written anything.
    if (flags_.resume && !run.model && !run.data && !run.epochs) {
      Fail(absl::StrCat("there is no run to resume in ", folder.value_or(kRuns).string()));
    }
    RunSettings settings = RunSettings::ForNewRun(run, processes);
    if (folder_) folder_->WriteSettings(settings.ToText());
    return settings;
  }

  RunSettings Settle() {
    const std::string text = internal::FromFirst(processes_, is_first() ? NewOrResumed().ToText() : "");
    RunSettings settings = RunSettings::Parse(text, "the run's settings");
    if (processes_ != nullptr && settings.device.kind != processes_->device().kind) {
      Fail(absl::StrCat("this run is on ", ToString(settings.device), "; under mpirun or srun, give --device again"));
    }
    return settings;
  }

  TrainOptions OptionsFor(const RunSettings& settings) {
    const Config& config = settings.config;
    const int epochs = settings.epochs.value_or(0);
    return {.epochs = epochs,
            .batch_size = settings.batch_size.value_or(0),
            .patience = settings.patience.value_or(0),
            .schedule = [config](int64_t steps) { return config.MakeSchedule(steps); },
            .learner = {.optimizer = [config](const Module& model) { return config.MakeOptimizer(model); },
                        .clip_grad_norm = config.train().clip_grad_norm,
                        .device = settings.device,
                        .replicas = settings.replicas,
                        .processes = processes_,
                        .seed = static_cast<uint64_t>(settings.seed)},
            .checkpoint = internal::FromFirst(processes_, folder_ ? folder_->checkpoint_path() : ""),
            .checkpoint_interval = std::chrono::duration<double>(flags_.checkpoint_seconds),
            .resume = true,
            .should_stop = [] { return caught_signal != 0; },
            .on_progress = [this, epochs](const Progress& progress) { display_.Show(progress, epochs); },
            .on_epoch =
                [this, epochs](const EpochReport& report) {
                  folder_->Log(ToJson(report));
                  display_.Show(report, epochs);
                }};
  }

  Probe MakeProbe(const RunSettings& settings) const {
    ProbeOptions options =
        ProbeOptionsFor(flags_.watch, internal::FromFirst(processes_, folder_ ? folder_->path() : ""));
    options.should_resume = [] { return caught_signal != 0; };
    if (processes_ != nullptr) {
      options.longest_collective_pause = std::chrono::duration<double>(flags_.timeout_seconds / 2);
    } else if (settings.device.is_host()) {
      // Threads on the CPU wait for one another without a deadline.
      options.longest_collective_pause = std::chrono::duration<double>::max();
    }
    const OnDevice on_device(settings.device);
    return Probe(options);
  }

  void Invite(const Probe& probe) {
    if (!probe.socket().empty()) display_.Note("Watch it with: nnc-view " + probe.socket().string());
    if (flags_.watch.view && !OpenViewer(viewer_, probe))
      std::cerr << "nnc: the viewer did not open; training goes on\n";
  }

  // All has been checked by now, so a run that is refused leaves its folder as it was.
  void Start(const RunSettings& settings, const Dataset& data, const Progress& progress) {
    folder_->WriteSettings(settings.ToText());
    folder_->CutLog(progress.epoch - 1);
    display_.Note(absl::StrFormat("Training %s in %s, with %d examples to train on and %d to test on",
                                  settings.config.source(), folder_->path().string(), data.train.size(),
                                  data.test.size()));
    for (const std::string& note : data.notes) display_.Note(note);
    if (!flags_.resume) return;
    if (!fs::exists(folder_->checkpoint_path())) return display_.Note("There is no checkpoint, so it starts afresh.");
    display_.Note(
        absl::StrFormat("Resuming after %d epochs and %d batches.", progress.epoch - 1, progress.batches_done));
    for (const std::string& note : notes_) display_.Note(note);
  }

  void Conclude(const TrainResult& result, const TrainOptions& options) {
    if (result.end == TrainResult::End::kStopped) {
      display_.Note(
          absl::StrCat("Stopped, with a checkpoint in ", folder_->path().string(), ". Add --resume to go on."));
      return;
    }
    if (result.end == TrainResult::End::kNoProgress) {
      display_.Note(absl::StrCat("Stopped early: the test loss has not fallen for ", options.patience, " epochs."));
    }
    if (options.patience > 0) display_.Note(absl::StrCat("Kept epoch ", result.kept.epoch, ": ", Scores(result.kept)));
    display_.Note(absl::StrCat("Saved ", (folder_->path() / kStateFileName).string()));
  }

  const TrainFlags& flags_;
  Communicator* processes_;
  RunDisplay display_;
  std::optional<RunFolder> folder_;
  std::vector<std::string> notes_;
  fs::path viewer_;
};

void TrainInEveryProcess(const TrainFlags& flags) {
  std::optional<Communicator> processes =
      ConnectProcesses(flags.run.device.value_or(Device::Cpu()).kind,
                       {.timeout = std::chrono::milliseconds(static_cast<int64_t>(1000 * flags.timeout_seconds))});
  try {
    TrainCommand(flags, processes ? &*processes : nullptr).Run();
  } catch (...) {
    if (processes) processes->Abort(std::current_exception());
    throw;
  }
}

}  // namespace

void AddTrainCommand(CLI::App& app) {
  const auto flags = std::make_shared<TrainFlags>();
  const auto device = std::make_shared<Device>();
  RunFlags& run = flags->run;
  const auto add_name = [](std::string* names, const zoo::Entry& entry) { names->append(entry.name); };
  const auto not_empty = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  CLI::App& command = *app.add_subcommand("train", "Train a model, with checkpoints");
  command.add_option("model", run.model, absl::StrJoin(zoo::Entries(), ", ", add_name) + ", or a configuration file")
      ->default_str("cnn");
  command.add_option("--data", run.data, "A CSV or npy file, or a folder of images or IDX files; by default, a sample")
      ->type_name("PATH")
      ->check(not_empty);
  command.add_option("--target", run.target, "The column to predict; by default, the last")
      ->type_name("NAME")
      ->check(not_empty);
  command.add_option("--data-option", run.data_options, "How to read the data, such as task=regress")
      ->type_name("K=V")
      ->allow_extra_args(false);
  command.add_option("--arg", run.args, "Sets one of the configuration's arguments")
      ->type_name("K=V")
      ->allow_extra_args(false);
  command.add_option("--epochs", run.epochs, "Passes over the data, at most")->transform(WholeNumber(1, kMaxEpochs));
  command.add_option("--batch-size", run.batch_size, "Examples in a step, over all replicas")
      ->transform(WholeNumber(1, std::numeric_limits<int>::max()));
  command.add_option("--patience", run.patience, "Stops after so many epochs without a lower test loss; 0 for never")
      ->transform(WholeNumber(0, kMaxEpochs));
  command.add_option("--seed", run.seed, "Settles the initial weights, the order of the examples and random draws")
      ->transform(WholeNumber(0, std::numeric_limits<int64_t>::max()))
      ->default_str("0");
  command.add_option("--out", flags->out, "The run's folder; by default, a new one under runs/")
      ->type_name("DIR")
      ->check(not_empty);
  command.add_flag("--resume", flags->resume, "Go on with the run in that folder, or the latest under runs/");
  command.add_option("--checkpoint-seconds", flags->checkpoint_seconds, "The longest time between checkpoints")
      ->transform(WholeNumber(0, std::numeric_limits<int>::max()))
      ->type_name("INT")
      ->capture_default_str();
  AddDeviceOption(command, *device);
  AddThreadsOption(command);
  command.add_option("--replicas", run.replicas, "Copies of the model that share each batch: CPU threads, or GPUs")
      ->transform(WholeNumber(1, kMaxThreads))
      ->default_str("1");
  command.add_option("--timeout", flags->timeout_seconds, "Under mpirun or srun, the seconds to wait for a rank")
      ->transform(WholeNumber(1, std::numeric_limits<int>::max()))
      ->type_name("INT")
      ->capture_default_str();
  command.add_flag("--json", flags->json, "Print a line of JSON for each epoch");
  WatchFlags& watch = flags->watch;
  CLI::Option* const view = command.add_flag("--view", watch.view, "Open nnc-view on this run");
  command.add_flag("--no-attach", watch.no_attach, "Let no viewer attach")->excludes(view);
  CLI::Option* const record =
      command.add_option("--record", watch.record, "A new file to record the run to, for nnc-view")
          ->type_name("FILE")
          ->check(not_empty);
  command.add_option("--record-max-size", watch.record_bytes, "The most that the recording may take, such as 200M")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->type_name("SIZE")
      ->default_str("1G")
      ->needs(record);
  CLI::Option* const no_guard =
      command.add_flag("--no-guard", watch.no_guard, "Do not check each step for NaN and infinity");
  command.add_flag("--guard-every-op", watch.guard_every_op, "Check every op for them, the optimiser's too; slow")
      ->excludes(no_guard);
  command.callback([flags, device, &command] {
    if (command.count("--device") > 0) flags->run.device = *device;
    if (command.count("--threads") > 0) flags->run.threads = ThreadCount();
    TrainInEveryProcess(*flags);
    // So that a shell's loop ends too.
    if (caught_signal != 0) std::raise(caught_signal);
  });
}

}  // namespace nnc::cli
