# Each dependency is found on the system, or else fetched from Archives.cmake.
include(Archives)

# Defines ${name}::headers. `part` is what to unpack of the archives, and `include_folder` what to search in each.
function(require_headers name include_folder part)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    add_library(${name}::headers INTERFACE IMPORTED)
    foreach(archive IN LISTS ARGN)
      fetch_archive(${archive} folder ${part})
      target_include_directories(${name}::headers INTERFACE "${folder}/${include_folder}")
    endforeach()
  endif()
endfunction()

# SPAWNLOADER_${name}_SOURCE may name a source folder to build in place of the archive.
macro(require_project name archive)
  find_package(${name} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    set(project_source "${SPAWNLOADER_${name}_SOURCE}")
    if(NOT project_source)
      fetch_archive(${archive} project_source)
    endif()
    add_subdirectory("${project_source}" "${PROJECT_BINARY_DIR}/_deps/${archive}-build" SYSTEM)
  endif()
endmacro()

find_package(Threads REQUIRED)
include(JpegTurbo) # It comes first, because it stops the build if NASM cannot be had.
require_headers(BoostInterprocess include include/boost ${SPAWNLOADER_BOOST_ARCHIVES})
require_headers(ConcurrentQueue . concurrentqueue.h concurrentqueue)
require_headers(CudaDriver include include/cuda.h cuda)
require_headers(DLPack include include/dlpack dlpack)
require_headers(Highway . hwy highway)
require_headers(XXHash . xxhash.h xxhash)
include(Deflate)

if(SPAWNLOADER_PYTHON)
  if(SPAWNLOADER_OTHER_PYTHON)
    set(PYBIND11_NOPYTHON ON) # The folder of a Python that is not run, as in a cross build.
  else()
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  endif()
  require_project(pybind11 pybind11)
endif()

if(SPAWNLOADER_TESTS)
  set(INSTALL_GTEST OFF)
  set(gtest_force_shared_crt ON CACHE BOOL "")
  require_project(GTest googletest)
endif()

if(SPAWNLOADER_BENCHMARKS)
  foreach(feature TESTING INSTALL WERROR)
    set(BENCHMARK_ENABLE_${feature} OFF CACHE BOOL "")
  endforeach()
  require_project(benchmark benchmark)
endif()
