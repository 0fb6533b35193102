#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <memory>
#include <string>

#include "shm/segment.hpp"

// The part of a segment that each system does in its own way.
namespace spawnloader::shm {

struct Region {
  std::string name;
  boost::interprocess::mapped_region view;
  std::shared_ptr<void> object;  ///< Keeps the name valid.
};

Region create_region(std::size_t size);
Region open_region(const std::string& name, std::size_t size, boost::interprocess::mode_t mode);
std::error_code out_of_memory() noexcept;

}  // namespace spawnloader::shm
