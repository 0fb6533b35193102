// Declares the part of a segment that each operating system implements in its own way.
#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <memory>
#include <string>

#include "shm/segment.hpp"

namespace spawnloader::shm {

struct Region {
  std::string name;
  boost::interprocess::mapped_region view;
  std::shared_ptr<void> object;  ///< Holds the kernel object open, so that the name stays valid.
};

Region create_region(std::size_t size);
Region open_region(const std::string& name, std::size_t size, boost::interprocess::mode_t mode);
std::error_code out_of_memory() noexcept;

}  // namespace spawnloader::shm
