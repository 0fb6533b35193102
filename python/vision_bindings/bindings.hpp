// Declares the parts of the extension `spawnloader._vision`.
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

#include "vision/steps.hpp"

namespace spawnloader::python {

namespace py = pybind11;

/// Converts the records of spawnloader/_pipelines/steps.py, whose classes and fields have the names of the C++ ones.
std::vector<vision::Step> read_steps(py::handle records);

void bind_program(py::module_& module);

}  // namespace spawnloader::python
