// Plans in C++ what default_collate would make of simple samples.
#pragma once

#include "column.hpp"

namespace spawnloader::python {

/// The collation of samples that hold only tuples, lists, dicts, strings and the values that Column accepts.
struct Collation {
  py::object structure;  ///< It holds a placeholder for each column, in the order in which pickle visits them.
  std::vector<Column> columns;
};

/// Returns nothing for other kinds of sample, and for samples that `default_collate` would reject.
std::optional<Collation> plan_collation(py::handle samples, const Column::Types& types, py::handle placeholder);

}  // namespace spawnloader::python
