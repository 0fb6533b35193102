add_library(spawnloader_workers STATIC
  src/block.cpp
  src/channel.cpp
  src/connection.cpp
  src/crew.cpp
  src/forecast.cpp
  src/forks_${SPAWNLOADER_OS}.cpp
  src/host.cpp
  src/host_pool.cpp
  src/layout.cpp
  src/ledger.cpp
  src/library.cpp
  src/library_${SPAWNLOADER_OS}.cpp
  src/lifeline_${SPAWNLOADER_OS}.cpp
  src/memory.cpp
  src/native_dataset.cpp
  src/native_host.cpp
  src/packer.cpp
  src/prestart.cpp
  src/process_${SPAWNLOADER_OS}.cpp
  src/protocol.cpp
  src/purse.cpp
  src/returns.cpp
  src/roster.cpp
  src/scheduler.cpp
  src/serve.cpp
  src/stack.cpp
  src/status.cpp
  src/system_${SPAWNLOADER_OS}.cpp
  src/tally.cpp
  src/crew_tasks.cpp
  src/crew_staff.cpp
  src/unpack.cpp
  src/watch.cpp
  src/workspace.cpp)
if(WIN32)
  target_sources(spawnloader_workers PRIVATE src/command_line_windows.cpp)
endif()
target_include_directories(spawnloader_workers PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(spawnloader_workers PUBLIC spawnloader_shm Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE $<BUILD_INTERFACE:ConcurrentQueue::headers>)
spawnloader_settings(spawnloader_workers)

add_executable(spawnloader-host host/main_${SPAWNLOADER_OS}.cpp host/modes.cpp)
target_link_libraries(spawnloader-host PRIVATE spawnloader_workers)
spawnloader_settings(spawnloader-host)
# Python's recursion limit assumes a stack as large as python.exe's.
if(MSVC)
  target_sources(spawnloader-host PRIVATE host/host.manifest)
  target_link_options(spawnloader-host PRIVATE /STACK:8388608)
elseif(MINGW)
  enable_language(RC)
  target_sources(spawnloader-host PRIVATE host/host.rc)
  target_link_options(spawnloader-host PRIVATE -municode LINKER:--stack,8388608)
else()
  # A libstdc++ loaded this early would take the place of the newer one that a conda environment brings.
  target_link_options(spawnloader-host PRIVATE -static-libstdc++ -static-libgcc)
endif()

# All that a dataset's library needs.
add_library(spawnloader_dataset INTERFACE)
add_library(spawnloader::dataset ALIAS spawnloader_dataset)
set_target_properties(spawnloader_dataset PROPERTIES EXPORT_NAME dataset)
target_compile_features(spawnloader_dataset INTERFACE cxx_std_20)
target_include_directories(spawnloader_dataset INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
