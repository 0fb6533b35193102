// Cuts blocks out of a task's leases, and reports in its result which were delivered or kept.
#include "workers/host/workspace.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "shm/ring.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::workers {

void Workspace::accept(const Lease& lease) {
  Known& known = segments_[lease.piece.segment];
  if (known.size == 0) known = {lease.segment_name, lease.segment_size, nullptr};
  if (lease.piece.offset > known.size || lease.piece.size > known.size - lease.piece.offset) {
    throw shm::Corruption("a lease lies outside its segment");
  }
  spare_.emplace(lease.piece.size, lease.piece);
}

void Workspace::open(const Task& task) {
  for (const Lease& lease : task.leases) accept(lease);
  in_task_ = true;
}

std::shared_ptr<const shm::Segment> Workspace::map(shm::SegmentId id) {
  Known& known = segments_.at(id);
  try {
    if (!known.mapping) known.mapping = std::make_shared<shm::Segment>(shm::Segment::open(known.name, known.size));
  } catch (const std::system_error& error) {
    if (shm::lacks_descriptors(error)) throw;
    throw OutOfSharedMemory(std::string("out of memory in a worker: ") + error.what() + "; " +
                            describe_system_memory() + ". Lower batch_size or num_workers.");
  }
  return known.mapping;
}

void Workspace::reclaim() {
  std::erase_if(leased_, [&](const auto& entry) {
    const bool unused = entry.second.use_count() == 1;
    if (unused) spare_.emplace(entry.second->piece.size, entry.second->piece);
    return unused;
  });
}

void Workspace::ask(std::size_t size) {
  const Stage before = connection_->status().current();
  connection_->status().enter(Stage::leasing);
  connection_->send(LeaseRequest{size});
  const Grant grant = connection_->receive_grant();
  connection_->status().enter(before);
  if (grant.lacks_descriptors) {
    throw std::system_error(std::make_error_code(std::errc::too_many_files_open),
                            "the trainer cannot open shared memory for a batch");
  }
  if (!grant.refusal.empty()) throw OutOfSharedMemory(grant.refusal);
  if (grant.lease.piece.size < size) throw shm::Corruption("a lease is smaller than was asked for");
  accept(grant.lease);
}

std::shared_ptr<const LeasedBlock> Workspace::allocate(std::size_t size) {
  if (!in_task_) throw std::logic_error("memory can be allocated only during a task");
  size = shm::round_up(std::max<std::size_t>(size, 1));
  if (spare_.lower_bound(size) == spare_.end()) reclaim();
  if (spare_.lower_bound(size) == spare_.end()) ask(size);
  const auto best = spare_.lower_bound(size);
  const Piece room = best->second;
  auto segment = map(room.segment);
  const auto bytes = segment->bytes().subspan(room.offset, size);
  auto block =
      std::make_shared<const LeasedBlock>(LeasedBlock{{room.segment, room.offset, size}, bytes, std::move(segment)});
  spare_.erase(best);
  if (room.size > size) spare_.emplace(room.size - size, Piece{room.segment, room.offset + size, room.size - size});
  leased_.emplace(bytes.data(), block);
  return block;
}

std::shared_ptr<const LeasedBlock> Workspace::find(std::span<const std::byte> bytes) const {
  const auto after = leased_.upper_bound(bytes.data());
  if (after == leased_.begin()) return nullptr;
  const auto& block = std::prev(after)->second;
  return std::less_equal()(bytes.data() + bytes.size(), block->bytes.data() + block->bytes.size()) ? block : nullptr;
}

bool Workspace::is_referenced(const std::shared_ptr<const LeasedBlock>& block) noexcept {
  return block.use_count() > 2;
}

void Workspace::answer(TaskNumber task, Answer answer) {
  Result result{.number = task, .outcome = answer.outcome, .payload = std::move(answer.payload)};
  for (const auto& block : answer.delivered) {
    if (is_referenced(block) || leased_.erase(block->bytes.data()) == 0) {
      throw std::logic_error("delivering a block that is still in use, or is not this task's");
    }
    result.delivered.push_back(block->piece);
    result.needed.push_back(block->piece.size);
  }
  for (auto& [address, block] : leased_) {
    result.needed.push_back(block->piece.size);
    if (block.use_count() == 1) continue;
    result.kept.push_back(block->piece);
    kept_.push_back(std::move(block));
  }
  leased_.clear();
  spare_.clear();
  in_task_ = false;
  result.timings = connection_->status().take_timings();
  connection_->send(std::move(result));
  release_unused();
}

void Workspace::release_unused() {
  std::erase_if(kept_, [&](const auto& block) {
    const bool unused = block.use_count() == 1;
    if (unused) connection_->send(Release{block->piece});
    return unused;
  });
}

}  // namespace spawnloader::workers
