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

/// For each of our entries, the position of the other's entry with that key, or -1.
class Alignment {
 public:
  Alignment(std::span<const Entry> ours, std::span<const Entry> theirs) {
    const auto keys_end = std::ranges::mismatch(ours, theirs, {}, &Entry::key, &Entry::key).in1;
    same_ = static_cast<std::size_t>(keys_end - ours.begin());
    rest_.assign(ours.size() - same_, -1);
    if (same_ == std::min(ours.size(), theirs.size())) return;
    std::unordered_map<std::uint64_t, std::vector<std::int64_t>> free;
    for (std::size_t at = theirs.size(); at-- > same_;) free[theirs[at].key].push_back(static_cast<std::int64_t>(at));
    for (std::size_t at = same_; at < ours.size(); ++at) {
      if (const auto found = free.find(ours[at].key); found != free.end() && !found->second.empty()) {
        rest_[at - same_] = found->second.back();
        found->second.pop_back();
      }
    }
  }

  bool is_same_order() const noexcept { return rest_.empty(); }
  std::int64_t operator[](std::size_t at) const {
    return at < same_ ? static_cast<std::int64_t>(at) : rest_[at - same_];
  }

 private:
  std::size_t same_;  // How many keys are in the same places, from the start. It is nearly always all of them.
  std::vector<std::int64_t> rest_;
};

}  // namespace

class StateGraph::Match {
 public:
  Match(StateGraph& ours, Description theirs, const py::list& writers) : ours_(ours), theirs_(theirs) {
    partners_.assign(ours.size(), no_number);
    is_taken_.assign(theirs.headers.size(), false);
    is_entered_.assign(ours.size(), false);
    is_apart_.assign(ours.size(), false);
    for (const py::handle each : writers) writers_.push_back(each.cast<const ProgramWriter*>());
  }

  void pair(std::uint32_t node, std::uint32_t other) {
    static_cast<void>(header(other));
    partners_.at(node) = other;
    is_taken_[other] = true;
    pairs_.push_back(node);
  }

  void keep_apart(std::uint32_t node) { is_apart_.at(node) = true; }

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
  const Header& header(std::uint32_t other) const { return theirs_.header(other); }
  bool are_free(std::uint32_t node, std::uint32_t other) const {
    return partners_[node] == no_number && !is_taken_[other];
  }
  bool is_wildcard(std::uint64_t value) const {
    return is_node(value) && ours_.kind(node_in(value)) == NodeKind::wildcard;
  }
  bool is_their_wildcard(std::uint64_t value) const {
    return is_node(value) && header(node_in(value)).kind == NodeKind::wildcard;
  }

  void enter(std::uint32_t node, std::uint32_t other, int depth) {
    const auto ours = ours_.entries(node);
    const auto theirs = theirs_.entries_of(other);
    const Alignment positions(ours, theirs);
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
    if (!ours_.has_identity(node) || is_taken_[other] || is_apart_[node]) return;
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

  /// Up to Python 3.11, the hash of None is an address, like that of most objects.
  bool has_order_that_counts(const Node& node) const {
    const auto has_lasting_hash = [](py::handle each) { return is_atom(each.ptr()) && !each.is_none(); };
    return PyFrozenSet_Check(node.object.ptr()) && std::ranges::all_of(node.contents, has_lasting_hash) &&
           ours_.hooks_.attr("compares_order")(node.owner).cast<bool>();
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
    const auto others = theirs_.entries_of(other);
    if (ours.size() != others.size()) return false;
    const Alignment positions(ours, others);
    if (!positions.is_same_order() && has_order_that_counts(ours_.nodes_[node])) return false;
    for (std::size_t at = 0; at < ours.size() && depth < deepest_fixed; ++at) {
      if (positions[at] < 0) return false;
      if (!are_equal(ours[at].value, others[static_cast<std::size_t>(positions[at])].value, depth + 1)) return false;
    }
    if (partners_[node] == no_number) partners_[node] = other;
    return true;
  }

  void compare(std::uint32_t node, py::list& found) {
    const auto ours = ours_.entries(node);
    const auto theirs = theirs_.entries_of(partners_[node]);
    const Alignment positions(ours, theirs);
    std::vector<std::size_t> changed;
    is_kept_.assign(theirs.size(), false);
    const NodeKind kind = ours_.kind(node);
    // A set of objects is ordered by their addresses, which mean nothing in the other process.
    const bool is_ordered = kind >= NodeKind::dict && kind <= NodeKind::custom_list &&
                            (kind != NodeKind::set || std::ranges::none_of(ours, is_node, &Entry::value));
    bool is_reordered = is_ordered && ours_.nodes_[node].layout != header(partners_[node]).layout;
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
      is_kept_[static_cast<std::size_t>(latest)] = true;
      if (!are_equal(ours[at].value, theirs[static_cast<std::size_t>(latest)].value, 0)) changed.push_back(at);
    }
    std::vector<std::size_t> removed;
    for (std::size_t at = 0; at < theirs.size(); ++at) {
      if (!is_kept_[at] && !is_their_wildcard(theirs[at].value)) removed.push_back(at);
    }
    if (changed.empty() && removed.empty() && !is_reordered) return;
    const auto listed = [](const auto& items, const auto& convert) {
      py::list list;
      for (const auto each : items) list.append(convert(each));
      return list;
    };
    const bool is_list = kind == NodeKind::list || kind == NodeKind::custom_list;
    py::list order;
    for (std::size_t at = 0; at < ours.size(); ++at) order.append(positions[at]);
    found.append(py::make_tuple(
        node, partners_[node], listed(changed, [&](std::size_t at) { return py::make_tuple(at, positions[at]); }),
        listed(removed, std::identity()), is_list || is_reordered ? py::object(order) : py::none()));
  }

  StateGraph& ours_;
  Description theirs_;
  std::vector<const ProgramWriter*> writers_;
  std::vector<std::uint32_t> partners_;
  std::vector<std::uint32_t> pairs_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> doubtful_;
  std::vector<bool> is_taken_;
  std::vector<bool> is_entered_;
  std::vector<bool> is_apart_;
  std::vector<bool> is_kept_;  // Of `compare`, which would otherwise allocate it for each node.
};

py::tuple StateGraph::match(py::handle description, const py::dict& settled, const py::list& writers,
                            const py::frozenset& apart) {
  const workers::Array bytes = from_buffer(description);
  Match match(*this, Description(bytes), writers);
  for (const py::handle node : apart) match.keep_apart(node.cast<std::uint32_t>());
  match.pair(0, 0);
  for (const auto [node, other] : settled) match.pair(node.cast<std::uint32_t>(), other.cast<std::uint32_t>());
  match.pair_all();
  py::list differences = match.differences();
  return py::make_tuple(match.partners(), differences);
}

}  // namespace spawnloader::python
