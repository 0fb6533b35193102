# It has a folder of its own, so that it finds no host beside itself. It gets none of the project's settings.
add_executable(spawnloader_consumer consumer.cpp)
target_link_libraries(spawnloader_consumer PRIVATE spawnloader)
set_target_properties(spawnloader_consumer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/consumer$<0:>")
if(MSVC)
  target_compile_options(spawnloader_consumer PRIVATE /execution-charset:.1252)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(spawnloader_consumer PRIVATE -O0 -fexec-charset=CP1252)
endif()
