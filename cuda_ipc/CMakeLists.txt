add_library(spawnloader_cuda_ipc STATIC
  device.cpp
  device_block.cpp
  driver.cpp
  handles_${SPAWNLOADER_OS}.cpp
  registration.cpp
  uploader.cpp)
target_include_directories(spawnloader_cuda_ipc PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_link_libraries(spawnloader_cuda_ipc PUBLIC spawnloader_shm Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE $<BUILD_INTERFACE:CudaDriver::headers>)
spawnloader_settings(spawnloader_cuda_ipc)
