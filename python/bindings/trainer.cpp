// Exposes the host pool and worker groups to the Python trainer.
#include <pybind11/stl.h>

#include <array>
#include <bit>

#include "bindings.hpp"
#include "tensors.hpp"
#include "workers/memory/unpack.hpp"
#include "workers/os/forks.hpp"
#include "workers/scheduling/worker_group.hpp"

namespace spawnloader::python {
namespace {

using namespace workers;
using shm::Clock;

/// Owns an object that a forked child must neither use nor destroy. The child has none of the object's threads, and its
/// mutex may stay locked forever.
template <class T>
class Owned {
 public:
  explicit Owned(std::unique_ptr<T> object) : object_(std::move(object)) {}
  Owned(Owned&&) noexcept = default;
  ~Owned() {
    if (inherited()) [[maybe_unused]]
      const T* left_alone = object_.release();
  }

  bool inherited() const noexcept { return forks().depth != depth_; }
  T& operator*() const {
    if (inherited()) throw std::runtime_error("this iterator belongs to the process that was forked: make a new one");
    return *object_;
  }
  T* operator->() const { return &**this; }

 private:
  std::unique_ptr<T> object_;
  std::uint64_t depth_ = forks().depth;
};

struct PyWorkerGroup {
  Owned<WorkerGroup> group;
  std::uint64_t delivered = 0;
  /// Python clears it once it has handled the note. Ctrl+C can strike before Python has even stored what it was given.
  py::object unhandled_note = py::none();
};

Clock::time_point after(double seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

py::object convert(Delivery delivery) {
  Unpacked unpacked = unpack(delivery.payload, std::move(delivery.blocks));
  const py::list leaves;
  for (Array& leaf : unpacked.leaves) {
    const auto object = leaf.format.kind == Kind::opaque ? to_buffer(std::move(leaf)) : to_tensor(std::move(leaf));
    if (PyList_Append(leaves.ptr(), object.ptr()) != 0) throw py::error_already_set();
  }
  return py::make_tuple(delivery.worker, py::bytes(unpacked.structure), leaves, delivery.task);
}

py::tuple convert(const WorkerCounters& counters) {
  const auto seconds = [](auto time) { return std::chrono::duration<double>(time).count(); };
  const auto spent = [&](std::uint64_t time) { return seconds(std::chrono::nanoseconds(time)); };
  py::list workers;
  for (const auto& [batches, timings] : counters.workers) {
    workers.append(py::make_tuple(batches, spent(timings.samples), spent(timings.collation), spent(timings.idle)));
  }
  py::list slowest;
  for (const auto& sample : counters.slowest)
    slowest.append(py::make_tuple(spent(sample.nanoseconds), sample.position, py::bytes(sample.task)));
  const py::bytes spans(reinterpret_cast<const char*>(counters.timeline.data()),
                        counters.timeline.size() * sizeof(WorkerCounters::Span));
  py::list waited;
  for (const auto each : counters.waited) waited.append(seconds(each));
  return py::make_tuple(counters.deliveries, waited, workers, slowest,
                        py::make_tuple(seconds(shm::Clock::now() - counters.began), spans));
}

// These values continue after those of Outcome, so that Python gets one integer for either.
enum class EventKind : std::uint8_t {
  note = static_cast<std::uint8_t>(Outcome::count),
  death,
  finished,
  nothing,
  needs_task
};

py::tuple next(PyWorkerGroup& self, double seconds) {
  WorkerGroup& group = *self.group;
  // A batch that is ready is taken without releasing the GIL, because getting it back from a busy thread takes
  // milliseconds.
  Event event = group.next({});
  if (std::holds_alternative<Nothing>(event) && seconds > 0) {
    const WithoutGil released;
    event = group.next(after(seconds));
  }
  const auto tagged = [&](auto kind, const py::object& body) {
    return py::make_tuple(static_cast<int>(kind), body, self.delivered);
  };
  if (auto* delivery = std::get_if<Delivery>(&event)) {
    ++self.delivered;
    const Outcome outcome = delivery->outcome;
    return tagged(outcome, convert(std::move(*delivery)));
  }
  if (const auto* note = std::get_if<Note>(&event))
    return tagged(EventKind::note, self.unhandled_note = py::bytes(note->payload));
  if (const auto* death = std::get_if<Death>(&event)) {
    return tagged(EventKind::death, py::make_tuple(death->activity, death->restartable));
  }
  if (std::holds_alternative<NeedsTask>(event)) return tagged(EventKind::needs_task, py::none());
  return tagged(std::holds_alternative<Finished>(event) ? EventKind::finished : EventKind::nothing, py::none());
}

using Words = std::vector<std::string>;

HostRequirements make_requirements(const std::vector<Words>& commands, const Words& environment, std::string kind,
                                   std::string version, bool reuse, bool persistent, std::uint64_t host_bytes) {
  LaunchSpec launch{.kind = std::move(kind), .version = std::move(version)};
  for (const Words& words : commands)
    launch.commands.push_back({words.at(0), {words.begin() + 1, words.end()}, environment});
  return {std::make_shared<LaunchSpec>(std::move(launch)), reuse, persistent, host_bytes};
}

void bind_activity(py::module_& module) {
  py::class_<Activity>(module, "Activity")
      .def_readonly("worker", &Activity::worker)
      .def_readonly("pid", &Activity::pid)
      .def_readonly("position", &Activity::position)
      .def_readonly("progress", &Activity::progress)
      .def_property_readonly("stage", [](const Activity& self) { return static_cast<int>(self.stage); })
      .def_property_readonly("is_starting", &Activity::is_starting)
      .def_property_readonly(
          "task",
          [](const Activity& self) { return self.has_batch() ? py::bytes(*self.task) : py::object(py::none()); })
      .def_property_readonly(
          "exit_code", [](const Activity& self) { return self.exit ? std::optional(self.exit->code) : std::nullopt; })
      .def_property_readonly("crashed", [](const Activity& self) { return self.exit && self.exit->crashed; })
      .def("describe", [](const Activity& self, const Words& indices) { return text(self.describe(indices)); })
      .def("describe_death", [](const Activity& self, const Words& indices, const std::string& advice) {
        return text(self.describe_death(indices, advice));
      });
}

py::tuple view(const Owned<HostPool>& pool) {
  constexpr std::array states{"starting", "idle", "serving", "draining", "leaving"};
  const HostPool::View seen = pool->view();
  py::list hosts;
  for (const auto& host : seen.hosts) {
    hosts.append(py::make_tuple(host.pid, states.at(static_cast<std::size_t>(host.state)), text(host.program)));
  }
  return py::make_tuple(hosts, seen.capacity, seen.used);
}

}  // namespace

void bind_trainer(py::module_& module) {
  using Released = py::call_guard<WithoutGil>;
  const auto name = [&](const char* text, auto kind) { module.attr(text) = static_cast<int>(kind); };
  name("BATCH", Outcome::batch);
  name("ERROR", Outcome::error);
  name("EXHAUSTED", Outcome::exhausted);
  name("SKIPPED", Outcome::skipped);
  name("NOTE", EventKind::note);
  name("DEATH", EventKind::death);
  name("FINISHED", EventKind::finished);
  name("NOTHING", EventKind::nothing);
  name("NEEDS_TASK", EventKind::needs_task);

  bind_activity(module);
  const py::class_<HeldSegment> held(module, "HeldSegment");
  py::class_<HostRequirements>(module, "HostRequirements").def(py::init(&make_requirements));

  py::class_<Owned<HostPool>>(module, "HostPool")
      .def(py::init([] { return Owned(std::make_unique<HostPool>()); }))
      .def("reserve",
           [](Owned<HostPool>& self, const HostRequirements& requirements, std::size_t count) {
             self->reserve(requirements, std::min(count, most_starting(requirements)));
           })
      .def("preload", [](Owned<HostPool>& self, const std::string& payload) { self->preload(payload); })
      .def("replenish", [](Owned<HostPool>& self) { self->replenish(); })
      .def(
          "release_idle", [](Owned<HostPool>& self, double seconds) { return self->release_idle(after(seconds)); },
          Released())
      .def(
          "close", [](Owned<HostPool>& self, double seconds) { self->close(after(seconds)); }, Released())
      .def("segment_at",
           [](Owned<HostPool>& self, std::uintptr_t address) {
             return HeldSegment{self->segment_at(std::bit_cast<const std::byte*>(address))};
           })
      .def("view", view);

  py::class_<Owned<Prestart>>(module, "Prestart")
      .def(py::init([](Owned<HostPool>& pool, const HostRequirements& requirements, std::size_t count, bool is_light) {
        return Owned(std::make_unique<Prestart>(*pool, requirements, count, is_light));
      }));

  py::class_<PyWorkerGroup>(module, "WorkerGroup")
      .def(py::init([](Owned<HostPool>& pool, const HostRequirements& requirements, Words payloads,
                       std::size_t prefetch, bool in_order, bool any_worker, std::size_t first_worker,
                       std::optional<std::size_t> max_shared_bytes, bool survives_deaths, std::size_t active_workers) {
        WorkerGroup::Options options{.requirements = requirements,
                                     .schedule = {payloads.size(), prefetch, in_order, any_worker, first_worker},
                                     .survives_deaths = survives_deaths,
                                     .max_starting = most_starting(requirements),
                                     .start_delay = std::chrono::milliseconds(500),
                                     .active_workers = active_workers};
        if (max_shared_bytes) options.max_shared_bytes = *max_shared_bytes;
        return PyWorkerGroup{Owned(std::make_unique<WorkerGroup>(*pool, std::move(options), std::move(payloads)))};
      }))
      .def_property_readonly("inherited", [](const PyWorkerGroup& self) { return self.group.inherited(); })
      .def_readonly("delivered", &PyWorkerGroup::delivered)
      .def_readwrite("unhandled_note", &PyWorkerGroup::unhandled_note)
      .def("submit", [](PyWorkerGroup& self, std::string payload) { return self.group->submit(std::move(payload)); })
      .def("end_tasks", [](PyWorkerGroup& self) { self.group->end_tasks(); })
      .def("next", next)
      .def("next_note",
           [](PyWorkerGroup& self, double seconds) {
             std::optional<Note> note;
             {
               const WithoutGil released;
               note = self.group->next_note(after(seconds));
             }
             if (!note) return py::object(py::none());
             return self.unhandled_note = py::bytes(note->payload);
           })
      .def("begin_epoch", [](PyWorkerGroup& self, const std::string& payload) { self.group->begin_epoch(payload); })
      .def("restart", [](PyWorkerGroup& self, std::size_t worker,
                         std::string payload) { self.group->restart(worker, std::move(payload)); })
      .def("set_active_workers", [](PyWorkerGroup& self, std::size_t count) { self.group->set_active_workers(count); })
      .def("counters", [](PyWorkerGroup& self) { return convert(self.group->counters()); })
      .def("oldest_unanswered", [](PyWorkerGroup& self) { return self.group->oldest_unanswered(); })
      .def("stop", [](PyWorkerGroup& self) { self.group->stop(); })
      .def(
          "wait_until_stopped",
          [](PyWorkerGroup& self, double seconds) { return self.group->wait_until_stopped(after(seconds)); },
          Released())
      .def("kill", [](PyWorkerGroup& self, std::size_t worker) { self.group->kill(worker); })
      .def("activity", [](PyWorkerGroup& self, std::size_t worker, double seconds) {
        const WithoutGil released;
        return self.group->activity(worker, after(seconds));
      });
}

}  // namespace spawnloader::python
