// Pairs the nodes of a StateGraph with those of another process, and lists the pairs whose contents differ.
//
// Making those contents equal gives the other graph the shape of this one, whichever pairs were chosen. The choice only
// decides how much has to change, so equal nodes are paired first.
#include <algorithm>

#include "description.hpp"
#include "program.hpp"

namespace spawnloader::python {
namespace {

constexpr int deepest_fixed = 48;

constexpr bool is_node(std::uint64_t value) { return (value & 1) != 0; }
constexpr std::uint32_t node_in(std::uint64_t value) { return static_cast<std::uint32_t>(value >> 1); }

}  // namespace

class StateGraph::Match {
 public:
  Match(StateGraph& ours, std::span<const std::byte> description, const py::list& writers) : ours_(ours) {
    const auto* const words = reinterpret_cast<const std::uint64_t*>(description.data());
    const std::size_t room = description.size() - std::min(description.size(), sizeof(std::uint64_t));
    if (room < sizeof(Header) || words[0] == 0 || words[0] > room / sizeof(Header)) refuse();
    headers_ = {reinterpret_cast<const Header*>(words + 1), words[0]};
    entries_ = {reinterpret_cast<const Entry*>(headers_.data() + headers_.size()),
                (room - headers_.size_bytes()) / sizeof(Entry)};
    partners_.assign(ours.size(), no_number);
    is_taken_.assign(headers_.size(), false);
    is_entered_.assign(ours.size(), false);
    for (const py::handle each : writers) writers_.push_back(each.cast<const ProgramWriter*>());
  }

  void pair(std::uint32_t node, std::uint32_t other) {
    static_cast<void>(header(other));
    partners_.at(node) = other;
    is_taken_[other] = true;
    pairs_.push_back(node);
  }

  void pair_all() {
    std::size_t next_doubtful = 0;
    for (std::size_t next = 0; next < pairs_.size() || next_doubtful < doubtful_.size();) {
      if (next < pairs_.size()) {
        const std::uint32_t node = pairs_[next++];
        enter(node, partners_[node], 0);
      } else if (const auto [node, other] = doubtful_[next_doubtful++]; are_free(node, other)) {
        pair(node, other);
      }
    }
  }

  /// For each pair that differs: this node, the other, pairs of the position of an entry that differs and that of its
  /// key there, the positions that only the other has, and if the order matters each entry's position there.
  py::list differences() {
    py::list found;
    for (const std::uint32_t node : pairs_) {
      if (node != 0) compare(node, found);
    }
    return found;
  }

  py::bytes partners() const { return {reinterpret_cast<const char*>(partners_.data()), partners_.size() * 4}; }

 private:
  [[noreturn]] static void refuse() { throw py::value_error("a worker's description of its state is damaged"); }
  const Header& header(std::uint32_t other) const {
    if (other >= headers_.size()) refuse();
    return headers_[other];
  }
  std::span<const Entry> entries_of(std::uint32_t other) const {
    const Header& found = header(other);
    if (std::size_t{found.first_entry} + found.count > entries_.size()) refuse();
    return entries_.subspan(found.first_entry, found.count);
  }

  bool are_free(std::uint32_t node, std::uint32_t other) const {
    return partners_[node] == no_number && !is_taken_[other];
  }
  bool is_wildcard(std::uint64_t value) const {
    return is_node(value) && ours_.kind(node_in(value)) == NodeKind::wildcard;
  }
  bool is_their_wildcard(std::uint64_t value) const {
    return is_node(value) && header(node_in(value)).kind == NodeKind::wildcard;
  }

  /// For each of our entries, the position of the other's entry with that key, or -1.
  static std::vector<std::int64_t> align(std::span<const Entry> ours, std::span<const Entry> theirs) {
    std::vector<std::int64_t> positions(ours.size(), -1);
    std::size_t same = 0;
    for (; same < std::min(ours.size(), theirs.size()) && ours[same].key == theirs[same].key; ++same) {
      positions[same] = static_cast<std::int64_t>(same);
    }
    if (same == std::min(ours.size(), theirs.size())) return positions;
    std::unordered_map<std::uint64_t, std::vector<std::int64_t>> free;
    for (std::size_t at = theirs.size(); at-- > same;) free[theirs[at].key].push_back(static_cast<std::int64_t>(at));
    for (std::size_t at = same; at < ours.size(); ++at) {
      if (const auto found = free.find(ours[at].key); found != free.end() && !found->second.empty()) {
        positions[at] = found->second.back();
        found->second.pop_back();
      }
    }
    return positions;
  }

  void enter(std::uint32_t node, std::uint32_t other, int depth) {
    const auto ours = ours_.entries(node);
    const auto theirs = entries_of(other);
    const std::vector<std::int64_t> positions = align(ours, theirs);
    for (std::size_t at = 0; at < ours.size(); ++at) {
      if (positions[at] < 0 || !is_node(ours[at].value)) continue;
      const std::uint64_t value = theirs[static_cast<std::size_t>(positions[at])].value;
      if (is_node(value)) propose(node_in(ours[at].value), node_in(value), depth);
    }
  }

  void propose(std::uint32_t node, std::uint32_t other, int depth) {
    const NodeKind kind = ours_.kind(node);
    if (kind != header(other).kind || partners_[node] != no_number || ours_.label(node) != header(other).label) return;
    if (kind == NodeKind::fixed && !is_entered_[node] && depth < deepest_fixed) {
      is_entered_[node] = true;
      enter(node, other, depth + 1);
    }
    if (!ours_.has_identity(node) || is_taken_[other]) return;
    // The other process has a copy of this object already, and that must be the only one.
    const PyObject* const object = ours_.nodes_[node].object.ptr();
    const auto has_copied = [&](const ProgramWriter* writer) { return writer->has_copied(object); };
    if (kind != NodeKind::module && std::ranges::any_of(writers_, has_copied)) return;
    if (ours_.summary(node) == header(other).summary) {
      pair(node, other);
    } else if (!ours_.nodes_[node].info->is_value) {
      doubtful_.emplace_back(node, other);
    }
  }

  bool are_equal(std::uint64_t value, std::uint64_t theirs, int depth) {
    if (is_wildcard(value) || is_their_wildcard(theirs)) return true;
    if (!is_node(value) || !is_node(theirs)) return value == theirs;
    const std::uint32_t node = node_in(value);
    const std::uint32_t other = node_in(theirs);
    if (partners_[node] == other) return true;
    if (ours_.kind(node) == NodeKind::foreign || ours_.label(node) != header(other).label) return false;
    if (ours_.kind(node) == NodeKind::leaf || header(other).kind == NodeKind::leaf) return true;
    if (ours_.has_identity(node)) return false;
    const auto ours = ours_.entries(node);
    const auto others = entries_of(other);
    if (ours.size() != others.size()) return false;
    const std::vector<std::int64_t> positions = align(ours, others);
    for (std::size_t at = 0; at < ours.size() && depth < deepest_fixed; ++at) {
      if (positions[at] < 0) return false;
      if (!are_equal(ours[at].value, others[static_cast<std::size_t>(positions[at])].value, depth + 1)) return false;
    }
    if (partners_[node] == no_number) partners_[node] = other;
    return true;
  }

  void compare(std::uint32_t node, py::list& found) {
    const auto ours = ours_.entries(node);
    const auto theirs = entries_of(partners_[node]);
    const std::vector<std::int64_t> positions = align(ours, theirs);
    std::vector<std::size_t> changed;
    std::vector<bool> is_kept(theirs.size());
    const NodeKind kind = ours_.kind(node);
    // A set of objects is ordered by their addresses, which mean nothing in the other process.
    const bool is_ordered = kind >= NodeKind::dict && kind <= NodeKind::custom_list &&
                            (kind != NodeKind::set || std::ranges::none_of(ours, is_node, &Entry::value));
    bool is_reordered = false;
    bool has_new = false;
    std::int64_t latest = -1;
    for (std::size_t at = 0; at < ours.size(); ++at) {
      if (positions[at] < 0) {
        if (!is_wildcard(ours[at].value)) changed.push_back(at);
        has_new |= at >= ours_.nodes_[node].attributes;
        continue;
      }
      is_reordered |= is_ordered && (has_new || positions[at] < latest);
      latest = positions[at];
      is_kept[static_cast<std::size_t>(latest)] = true;
      if (!are_equal(ours[at].value, theirs[static_cast<std::size_t>(latest)].value, 0)) changed.push_back(at);
    }
    std::vector<std::size_t> removed;
    for (std::size_t at = 0; at < theirs.size(); ++at) {
      if (!is_kept[at] && !is_their_wildcard(theirs[at].value)) removed.push_back(at);
    }
    if (changed.empty() && removed.empty() && !is_reordered) return;
    const auto listed = [](const auto& items, const auto& convert) {
      py::list list;
      for (const auto each : items) list.append(convert(each));
      return list;
    };
    const bool is_list = kind == NodeKind::list || kind == NodeKind::custom_list;
    found.append(py::make_tuple(node, partners_[node],
                                listed(changed, [&](std::size_t at) { return py::make_tuple(at, positions[at]); }),
                                listed(removed, std::identity()),
                                is_list || is_reordered ? py::object(listed(positions, std::identity())) : py::none()));
  }

  StateGraph& ours_;
  std::span<const Header> headers_;
  std::span<const Entry> entries_;
  std::vector<const ProgramWriter*> writers_;
  std::vector<std::uint32_t> partners_;
  std::vector<std::uint32_t> pairs_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> doubtful_;
  std::vector<bool> is_taken_;
  std::vector<bool> is_entered_;
};

py::tuple StateGraph::match(py::handle description, const py::dict& settled, const py::list& writers) {
  const workers::Array bytes = from_buffer(description);
  Match match(*this, {bytes.data.get(), bytes.format.bytes()}, writers);
  match.pair(0, 0);
  for (const auto [node, other] : settled) match.pair(node.cast<std::uint32_t>(), other.cast<std::uint32_t>());
  match.pair_all();
  py::list differences = match.differences();
  return py::make_tuple(match.partners(), differences);
}

}  // namespace spawnloader::python
