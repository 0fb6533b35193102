#include "workers/scheduling/memory_budget.hpp"

#include <numeric>
#include <utility>

#include "workers/os/system.hpp"

namespace spawnloader::workers {

Lease Purse::lend(Host& host, TaskNumber task, std::size_t size) {
  Lease lease = host.ledger.lend(task, size);
  accounts_[task].bytes += lease.piece.size;
  spent_ += lease.piece.size;
  roster_->forget_removed_segments();
  return lease;
}

std::vector<Lease> Purse::advance(Host& host, TaskNumber task, TaskNumber oldest) {
  std::vector<Lease> leases;
  const auto& sizes = forecast_.sizes();
  if (task == oldest) accounts_[task].held_back.clear();
  if (sizes.empty() || !affords(std::reduce(sizes.begin(), sizes.end()))) return leases;
  try {
    for (const std::size_t size : sizes) {
      if (task != oldest) hold_back_for(oldest, task, size);
      leases.push_back(lend(host, task, size));
    }
  } catch (const std::exception&) {
    return leases;  // The worker will ask for the rest, and that path knows what to do about a refusal.
  }
  return leases;
}

// Memory that went to a younger task comes back only after the oldest has been delivered. So while the oldest has
// not asked yet, as much is set aside for it.
void Purse::hold_back_for(TaskNumber oldest, TaskNumber task, std::size_t size) {
  Account& account = accounts_[oldest];
  std::size_t bytes = account.bytes;
  for (const Block& block : account.held_back) bytes += block.bytes().size();
  if (account.answered || bytes >= accounts_[task].bytes + size) return;
  account.held_back.push_back(roster_->memory.hand_over(roster_->memory.allocate(size)));
}

std::optional<Grant> Purse::request(Host& host, TaskNumber task, std::size_t size, TaskNumber oldest,
                                    bool trainer_waits) {
  if (task == oldest) accounts_[task].held_back.clear();
  if (task != oldest && !affords(size)) return std::nullopt;
  std::optional<Grant> grant;
  try {
    with_relief(*roster_, [&] {
      if (task != oldest) hold_back_for(oldest, task, size);
      grant = Grant{.lease = lend(host, task, size)};
    });
  } catch (const std::exception& error) {
    // Once more for the oldest, in case the system has only just caught up with what we freed.
    const bool first_refusal = !std::exchange(frugal_, true);
    if (task == oldest && first_refusal) return request(host, task, size, oldest, trainer_waits);
    if (task == oldest && trainer_waits) return Grant::refuse(refusal(size, error));
  }
  return grant;
}

std::string Purse::refusal(std::size_t size, const std::exception& error) const {
  const std::size_t used = roster_->memory.pool().used();
  return "out of memory: a batch needs a block of " + std::to_string(size) + " bytes (" + error.what() +
         "). Idle workers and memory were freed, and prefetching was stopped. This loader has " +
         std::to_string(spent_) + " bytes in flight and the program holds " +
         std::to_string(used > spent_ ? used - spent_ : 0) + " in other batches; " + describe_system_memory() +
         ". Lower batch_size or num_workers, or keep fewer batches.";
}

void Purse::answered(const Result& result) {
  if (result.outcome == Outcome::batch) forecast_.learn(result.needed);
  forget(result.number);
  Account& account = accounts_[result.number];
  account.answered = true;
  for (const Piece& piece : result.delivered) account.bytes += piece.size;
  spent_ += account.bytes;
}

bool Purse::is_flush() const noexcept {
  constexpr std::size_t most_bytes_ahead = std::size_t{1} << 30;
  return spent_ < most_bytes_ahead && affords(1);
}

void Purse::forget(TaskNumber task) {
  if (const auto account = accounts_.extract(task)) spent_ -= account.mapped().bytes;
}

}  // namespace spawnloader::workers
