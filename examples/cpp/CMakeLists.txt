# A project of its own: cmake -S examples/cpp -B build -DCMAKE_PREFIX_PATH=<where spawnloader is installed>
cmake_minimum_required(VERSION 3.25)
project(spawnloader_examples LANGUAGES CXX)

find_package(spawnloader REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}$<0:>")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}$<0:>")
set(CMAKE_SHARED_MODULE_PREFIX "")
if(MINGW)
  add_link_options(-static)
endif()

add_library(squares MODULE squares.cpp)
target_link_libraries(squares PRIVATE spawnloader::dataset)
add_executable(shortest shortest.cpp)
target_link_libraries(shortest PRIVATE spawnloader::spawnloader)

add_library(image_folder MODULE image_folder.cpp)
target_link_libraries(image_folder PRIVATE spawnloader::image_folder)

set(TORCH_FOLDER "" CACHE PATH "libtorch, or the folder of Python's torch package")
if(TORCH_FOLDER)
  find_package(ZLIB REQUIRED)
  add_library(fashion_mnist MODULE fashion_mnist.cpp)
  target_link_libraries(fashion_mnist PRIVATE spawnloader::dataset ZLIB::ZLIB)
  # Not find_package(Torch), which wants the CUDA Toolkit for a CUDA build of torch.
  add_executable(train train.cpp)
  target_include_directories(train SYSTEM PRIVATE "${TORCH_FOLDER}/include")
  target_link_directories(train PRIVATE "${TORCH_FOLDER}/lib")
  target_link_libraries(train PRIVATE spawnloader::spawnloader torch_cpu c10)
endif()
