add_library(spawnloader STATIC
  src/batch.cpp
  src/batch_source.cpp
  src/epoch.cpp
  src/host_program.cpp
  src/image_cache.cpp
  src/loader.cpp
  src/upload.cpp)
add_library(spawnloader::spawnloader ALIAS spawnloader)
target_include_directories(spawnloader PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
target_link_libraries(spawnloader PUBLIC spawnloader_dataset
  PRIVATE spawnloader_workers spawnloader_cuda_ipc $<BUILD_INTERFACE:DLPack::headers>)
target_compile_definitions(spawnloader INTERFACE
  "$<BUILD_INTERFACE:SPAWNLOADER_HOST_PROGRAM=\"$<TARGET_FILE:spawnloader-host>\">")
target_compile_definitions(spawnloader PRIVATE
  SPAWNLOADER_PROGRAM_SUFFIX="${CMAKE_EXECUTABLE_SUFFIX}" SPAWNLOADER_LIBRARY_SUFFIX="${CMAKE_SHARED_MODULE_SUFFIX}")
add_dependencies(spawnloader spawnloader-host)
spawnloader_settings(spawnloader)

# For dataset libraries, which need none of the above.
add_library(spawnloader_image_folder STATIC src/cached_renderer.cpp src/image_folder.cpp src/chosen_steps.cpp src/transforms.cpp)
add_library(spawnloader::image_folder ALIAS spawnloader_image_folder)
set_target_properties(spawnloader_image_folder PROPERTIES EXPORT_NAME image_folder)
target_include_directories(spawnloader_image_folder PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
target_link_libraries(spawnloader_image_folder PUBLIC spawnloader_dataset PRIVATE spawnloader_shm spawnloader_vision)
spawnloader_settings(spawnloader_image_folder)
