add_library(spawnloader_workers STATIC
  host/connection.cpp
  host/packer.cpp
  host/serve.cpp
  host/stack.cpp
  host/workspace.cpp
  memory/batch_memory.cpp
  memory/block.cpp
  memory/lease_table.cpp
  memory/return_queue.cpp
  memory/unpack.cpp
  native/native_dataset.cpp
  native/native_host.cpp
  os/forks_${SPAWNLOADER_OS}.cpp
  os/host_setup_${SPAWNLOADER_OS}.cpp
  os/library.cpp
  os/library_${SPAWNLOADER_OS}.cpp
  os/process_${SPAWNLOADER_OS}.cpp
  os/system_${SPAWNLOADER_OS}.cpp
  os/write_guard.cpp
  os/write_guard_${SPAWNLOADER_OS}.cpp
  pool/host.cpp
  pool/host_pool.cpp
  pool/host_table.cpp
  pool/prestart_slot.cpp
  pool/process_monitor.cpp
  protocol/channel.cpp
  protocol/layout.cpp
  protocol/messages.cpp
  protocol/status.cpp
  scheduling/activity.cpp
  scheduling/group_hosts.cpp
  scheduling/group_tasks.cpp
  scheduling/memory_budget.cpp
  scheduling/scheduler.cpp
  scheduling/size_estimator.cpp
  scheduling/worker_counters.cpp
  scheduling/worker_group.cpp)
if(WIN32)
  target_sources(spawnloader_workers PRIVATE os/command_line_windows.cpp os/dlls_windows.cpp os/files_windows.cpp
    os/paging_file_windows.cpp)
  target_link_libraries(spawnloader_workers PRIVATE advapi32)
endif()
target_include_directories(spawnloader_workers PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>" "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(spawnloader_workers PUBLIC spawnloader_shm Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE $<BUILD_INTERFACE:ConcurrentQueue::headers>)
spawnloader_settings(spawnloader_workers)

add_executable(spawnloader-host executable/main_${SPAWNLOADER_OS}.cpp executable/hash_secret.cpp executable/modes.cpp)
target_link_libraries(spawnloader-host PRIVATE spawnloader_workers)
spawnloader_settings(spawnloader-host)
# Python's recursion limit assumes a stack as large as python.exe's.
if(MSVC)
  target_sources(spawnloader-host PRIVATE executable/host.manifest)
  target_link_options(spawnloader-host PRIVATE /STACK:8388608)
elseif(MINGW)
  enable_language(RC)
  target_sources(spawnloader-host PRIVATE executable/host.rc)
  target_link_options(spawnloader-host PRIVATE -municode LINKER:--stack,8388608)
else()
  # A libstdc++ loaded this early would take the place of the newer one that a conda environment brings.
  target_link_options(spawnloader-host PRIVATE -static-libstdc++ -static-libgcc)
endif()

# A dataset's library needs only this target, which has the installed headers.
add_library(spawnloader_dataset INTERFACE)
add_library(spawnloader::dataset ALIAS spawnloader_dataset)
set_target_properties(spawnloader_dataset PROPERTIES EXPORT_NAME dataset)
target_compile_features(spawnloader_dataset INTERFACE cxx_std_20)
target_include_directories(spawnloader_dataset INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
