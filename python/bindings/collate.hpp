#pragma once

#include "column.hpp"

namespace spawnloader::python {

/// What `default_collate` makes of samples that are only tuples, lists and dicts of strings and of what a Column takes.
struct Collation {
  py::object structure;  ///< With a placeholder for each column, in the order in which pickle meets them.
  std::vector<Column> columns;
};

/// Nothing for any other samples, and for those that `default_collate` refuses.
std::optional<Collation> plan_collation(py::handle samples, const Column::Types& types, py::handle placeholder);

}  // namespace spawnloader::python
