add_library(spawnloader_cuda_ipc STATIC
  src/device.cpp
  src/device_block.cpp
  src/driver.cpp
  src/handles_${SPAWNLOADER_OS}.cpp
  src/registration.cpp
  src/uploader.cpp)
target_include_directories(spawnloader_cuda_ipc PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(spawnloader_cuda_ipc PUBLIC spawnloader_shm Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE $<BUILD_INTERFACE:CudaDriver::headers>)
spawnloader_settings(spawnloader_cuda_ipc)
