#pragma once

#include <deque>
#include <map>

#include "workers/pool/host_table.hpp"
#include "workers/protocol/spinner.hpp"
#include "workers/scheduling/memory_budget.hpp"
#include "workers/scheduling/worker_group.hpp"

namespace spawnloader::workers {

/// A crew's state. The roster's mutex guards it. crew_tasks.cpp moves tasks and results; crew_staff.cpp hires and
/// buries.
class CrewState final : public Employer {
 public:
  CrewState(Roster& roster, Crew::Options options, std::vector<std::string> payloads);
  CrewState(CrewState&&) = delete;
  ~CrewState();

  std::optional<TaskNumber> submit(std::string payload);
  void restart(const std::string& payload);
  void replace(std::size_t worker, std::string payload);
  void dismiss();
  /// Nothing, if the caller must wait.
  Event poll();
  /// Asks the hosts to ring the doorbell. False if one has already sent something.
  bool prepare_to_sleep();
  void wake_up();

  Activity activity(std::size_t worker);
  bool settled(std::size_t worker) const;
  bool dismissed() const noexcept { return dismissed_; }
  void kill(std::size_t worker);
  Spinner& spinner() noexcept { return spinner_; }
  Tally& tally() noexcept { return tally_; }
  TaskNumber oldest_unanswered() const;
  const shm::Doorbell& doorbell() const noexcept { return *doorbell_; }

 private:
  struct Worker {
    std::string payload;
    Host* host = nullptr;
    std::int64_t pid = 0;  // set once the host has accepted
    std::size_t replacements = 0;
    std::deque<Order> orders;  // Tasks and Restarts that are not known to be done
    std::size_t sent = 0;      // how many of them the host has
    std::size_t asked = 0;     // the size in a Request that waits
    std::optional<Exit> exit;
    std::optional<Activity> fallen;  // its last moments, until it is replaced
  };

  void on_idle(std::size_t worker, Host& host) override;
  void on_report(std::size_t worker, Report report) override;
  void on_result(std::size_t worker, Result result, std::vector<Block> blocks) override;
  void on_exit(std::size_t worker, const Host& host, const Exit& exit, bool blameless) override;
  void on_tick() override;

  void staff(std::size_t worker);
  void send_orders(Worker& worker);
  void share_backlog();
  bool is_hungry() const;
  void answer_requests();
  void die(Activity activity);
  std::optional<Death> replaceable_death() const;
  Event take();
  Activity describe(std::size_t worker, const Host* host) const;
  static const Task* task_in_hand(const Worker& worker);
  Demand demand(std::size_t worker) const;
  void notify() const;

  Roster* roster_;
  Crew::Options options_;
  std::shared_ptr<const shm::Doorbell> doorbell_ = std::make_shared<shm::Doorbell>(shm::Doorbell::create());
  Scheduler scheduler_;
  Purse purse_;
  std::vector<Worker> workers_;
  Tally tally_;
  Spinner spinner_;
  std::deque<Task> backlog_;  // for any worker
  std::map<TaskNumber, Delivery> ready_;
  std::deque<Note> notes_;
  std::optional<Death> death_;
  std::size_t sleepers_ = 0;
  bool dismissed_ = false;
  bool said_hungry_ = false;
};

}  // namespace spawnloader::workers
