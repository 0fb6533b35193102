# The C++ library. The wheel installs only the component "python".
include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/spawnloader)
install(TARGETS spawnloader spawnloader_dataset spawnloader_workers spawnloader_cuda_ipc spawnloader_shm spawnloader-host
  spawnloader_image_folder spawnloader_vision spawnloader_vision_avx2
  EXPORT spawnloaderTargets ARCHIVE DESTINATION lib RUNTIME DESTINATION bin)
install(EXPORT spawnloaderTargets NAMESPACE spawnloader:: DESTINATION ${package_folder})
install(DIRECTORY loader/include/ DESTINATION include)
install(FILES ${SPAWNLOADER_DATASET_HEADERS} DESTINATION include/spawnloader)
write_basic_package_version_file(spawnloaderConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/spawnloaderConfig.cmake "${PROJECT_BINARY_DIR}/spawnloaderConfigVersion.cmake"
  DESTINATION ${package_folder})
