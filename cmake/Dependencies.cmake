# Each dependency is found on the system, or else fetched at a pinned version.
include(FetchContent)

macro(require_headers name include_folder)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    # A subfolder that does not exist keeps the library's own build out of ours.
    FetchContent_Declare(${name} ${ARGN} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    FetchContent_GetProperties(${name} SOURCE_DIR fetched)
    set(${name}_INCLUDE_DIR "${fetched}/${include_folder}" CACHE PATH "" FORCE)
    find_package(${name} REQUIRED)
  endif()
endmacro()

macro(require_project name folder repository tag)
  find_package(${name} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    FetchContent_Declare(${folder} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM)
    FetchContent_MakeAvailable(${folder})
  endif()
endmacro()

find_package(Threads REQUIRED)
require_headers(BoostInterprocess .
  URL https://archives.boost.io/release/1.86.0/source/boost_1_86_0.tar.bz2
  URL_HASH SHA256=1bed88e40401b2cb7a1f76d4bab499e352fa4d0c5f31c0dbae64e24d34d7513b)
require_headers(ConcurrentQueue . GIT_REPOSITORY https://github.com/cameron314/concurrentqueue GIT_TAG v1.0.4)

require_headers(DLPack include GIT_REPOSITORY https://github.com/dmlc/dlpack GIT_TAG v0.8)
require_headers(CudaDriver nvidia/cuda_runtime/include
  URL https://files.pythonhosted.org/packages/ea/27/1795d86fe88ef397885f2e580ac37628ed058a92ed2c39dc8eac3adf0619/nvidia_cuda_runtime_cu12-12.4.127-py3-none-manylinux2014_x86_64.whl
  URL_HASH SHA256=64403288fa2136ee8e467cdc9c9427e0434110899d07c779f25b5c068934faa5
  DOWNLOAD_NAME cuda_runtime.zip)
require_headers(Highway . GIT_REPOSITORY https://github.com/google/highway GIT_TAG 1.0.3)
include(JpegTurbo)

if(SPAWNLOADER_PYTHON)
  if(SPAWNLOADER_OTHER_PYTHON)
    set(PYBIND11_NOPYTHON ON) # The folder of a Python that is not run, as in a cross build.
  else()
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  endif()
  require_project(pybind11 pybind11 https://github.com/pybind/pybind11 v3.1.0)
endif()

if(SPAWNLOADER_TESTS)
  set(INSTALL_GTEST OFF)
  set(gtest_force_shared_crt ON CACHE BOOL "")
  require_project(GTest googletest https://github.com/google/googletest v1.15.2)
endif()

if(SPAWNLOADER_BENCHMARKS)
  foreach(feature TESTING INSTALL WERROR)
    set(BENCHMARK_ENABLE_${feature} OFF CACHE BOOL "")
  endforeach()
  require_project(benchmark benchmark https://github.com/google/benchmark v1.9.1)
endif()
