// Grants leases, and splits them into delivered, kept and free memory when a task ends.
#include "workers/memory/lease_table.hpp"

#include <algorithm>
#include <utility>

#include "shm/ring.hpp"

namespace spawnloader::workers {
namespace {

// Returns the parts of the leases that are not claimed. Each claim must lie within one lease and overlap no other
// claim.
std::vector<Piece> remainder(std::vector<Piece> leases, std::vector<Piece> claims) {
  std::ranges::sort(leases);
  std::ranges::sort(claims);
  std::vector<Piece> rest;
  auto claim = claims.begin();
  for (const Piece& lease : leases) {
    const std::size_t end = lease.offset + lease.size;
    std::size_t position = lease.offset;
    for (; claim != claims.end() && claim->segment == lease.segment && claim->offset < end; ++claim) {
      if (claim->offset < position || claim->size == 0 || claim->size > end - claim->offset ||
          (claim->offset | claim->size) % shm::block_alignment != 0) {
        break;
      }
      if (claim->offset > position) rest.push_back({lease.segment, position, claim->offset - position});
      position = claim->offset + claim->size;
    }
    if (position < end) rest.push_back({lease.segment, position, end - position});
  }
  if (claim != claims.end()) throw shm::Corruption("a result names memory that its task was not leased");
  return rest;
}

}  // namespace

Lease LeaseTable::lease(TaskNumber task, std::size_t size) {
  const Piece piece = memory_->allocate(size);
  leases_[task].push_back(piece);
  known_.insert(piece.segment);
  const auto& segment = memory_->pool().segment(piece.segment);
  return {piece, segment->name(), segment->size()};
}

std::vector<Block> LeaseTable::finish_task(const Result& result) {
  std::vector<Piece> claims = result.delivered;
  claims.insert(claims.end(), result.kept.begin(), result.kept.end());
  const auto found = leases_.find(result.number);
  const auto rest = remainder(found == leases_.end() ? std::vector<Piece>() : found->second, std::move(claims));
  leases_.erase(result.number);
  kept_.insert(result.kept.begin(), result.kept.end());
  std::vector<Block> blocks;
  blocks.reserve(result.delivered.size());
  for (const Piece& piece : result.delivered) blocks.push_back(memory_->hand_over(piece));
  for (const Piece& piece : rest) memory_->free(piece);
  return blocks;
}

void LeaseTable::release(Piece piece) {
  if (kept_.erase(piece) == 0) throw shm::Corruption("a host released memory that it had not kept");
  memory_->free(piece);
}

void LeaseTable::clear() {
  for (const auto& [task, pieces] : std::exchange(leases_, {})) {
    for (const Piece& piece : pieces) memory_->free(piece);
  }
  for (const Piece& piece : std::exchange(kept_, {})) memory_->free(piece);
}

}  // namespace spawnloader::workers
