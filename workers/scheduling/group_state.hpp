// Declares the state behind a WorkerGroup.
#pragma once

#include <deque>
#include <map>

#include "workers/pool/host_table.hpp"
#include "workers/protocol/spinner.hpp"
#include "workers/scheduling/memory_budget.hpp"
#include "workers/scheduling/worker_group.hpp"

namespace spawnloader::workers {

/// The host table's mutex guards this. group_tasks.cpp handles tasks and results, and group_hosts.cpp acquires hosts
/// and handles their exits.
class GroupState final : public HostOwner {
 public:
  GroupState(HostTable& table, WorkerGroup::Options options, std::vector<std::string> payloads);
  GroupState(GroupState&&) = delete;
  ~GroupState();

  std::optional<TaskNumber> submit(std::string payload);
  void end_tasks();
  /// Ends `Options::start_delay`.
  void need_hosts_now();
  bool has_room() const noexcept { return scheduler_.windows() == 0; }
  void begin_epoch(const std::string& payload);
  void restart(std::size_t worker, std::string payload);
  void set_active_workers(std::size_t count);
  void stop();
  /// Returns the next event, or Nothing if the caller must wait.
  Event poll();
  std::optional<Note> take_note();
  /// Asks the hosts to ring the doorbell at their next result. Returns false if one has already sent something.
  bool prepare_to_sleep();
  void wake_up();
  /// Returns the worker that is most likely to end a wait.
  std::size_t awaited_worker() const;
  /// Returns what keeps a worker from answering, and since when.
  CurrentPhase phase_of(std::size_t worker) const;

  Activity activity(std::size_t worker);
  bool has_started_or_stopped(std::size_t worker) const;
  bool stopped() const noexcept { return stopped_; }
  void kill(std::size_t worker);
  Spinner& spinner() noexcept { return spinner_; }
  WorkerCounters& counters() noexcept { return counters_; }
  TaskNumber oldest_unanswered() const;
  const shm::Doorbell& doorbell() const noexcept { return *doorbell_; }

 private:
  struct Worker {
    std::string payload;
    Host* host = nullptr;
    std::int64_t pid = 0;  // It is set once the host has accepted.
    std::size_t start_retries = 0;
    bool has_new_host = false;           // Its host had not served before.
    bool is_released = false;            // It is inactive or finished, and its host is dropping the dataset.
    bool is_finished = false;            // It will get no more tasks, and has given up its host.
    std::deque<TrainerMessage> pending;  // The Task and BeginEpoch messages that are not known to be done.
    std::size_t sent = 0;                // The number of pending messages that the host has been sent.
    std::size_t requested_bytes = 0;     // The size in an unanswered LeaseRequest, or zero.
    std::optional<Exit> exit;
    // What it was doing when it died. It is set until the worker is restarted.
    std::optional<Activity> last_activity;
  };

  void on_idle(std::size_t worker, Host& host) override;
  void on_message(std::size_t worker, HostMessage message) override;
  void on_result(std::size_t worker, Result result, std::vector<Block> blocks) override;
  void on_exit(std::size_t worker, const Host& host, const Exit& exit, bool retryable) override;
  shm::Clock::time_point on_tick() override;
  void release_if_finished(std::size_t worker) override;

  void acquire_hosts();
  void acquire_host(std::size_t worker);
  void release_inactive();
  void send_pending(Worker& worker);
  void share_backlog();
  bool needs_task() const;
  void answer_requests();
  void fail(Activity activity);
  std::optional<Death> restartable_death() const;
  Event take();
  Activity describe(std::size_t worker, const Host* host) const;
  static const Task* current_task(const Worker& worker);
  void notify() const;

  HostTable* table_;
  WorkerGroup::Options options_;
  std::shared_ptr<const shm::Doorbell> doorbell_ = std::make_shared<shm::Doorbell>(shm::Doorbell::create());
  Scheduler scheduler_;
  MemoryBudget budget_;
  std::vector<Worker> workers_;
  WorkerCounters counters_;
  Spinner spinner_;
  std::deque<Task> backlog_;  // Tasks that go to whichever worker is free first.
  std::map<TaskNumber, Delivery> ready_;
  std::deque<Note> notes_;
  std::optional<Death> death_;
  shm::Clock::time_point starts_from_ = shm::Clock::now() + options_.start_delay;
  std::size_t sleepers_ = 0;
  bool is_delayed_ = false;  // Some worker lacks a host only because of the start delay.
  bool tasks_ended_ = false;
  bool stopped_ = false;
  bool asked_for_task_ = false;
};

}  // namespace spawnloader::workers
