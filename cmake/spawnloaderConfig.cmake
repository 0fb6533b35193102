include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_package(JPEG QUIET) # Only spawnloader::image_folder needs it, and only if it was built with the system's.

if(NOT TARGET spawnloader::spawnloader)
  include("${CMAKE_CURRENT_LIST_DIR}/spawnloaderTargets.cmake")
  # Worked out here, so that it is right wherever the install has been moved.
  target_compile_definitions(spawnloader::spawnloader INTERFACE
    "SPAWNLOADER_HOST_PROGRAM=\"$<TARGET_FILE:spawnloader::spawnloader-host>\"")
endif()
