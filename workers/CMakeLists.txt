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
  src/lifeline_${SPAWNLOADER_OS}.cpp
  src/memory.cpp
  src/packer.cpp
  src/process_${SPAWNLOADER_OS}.cpp
  src/protocol.cpp
  src/purse.cpp
  src/returns.cpp
  src/roster.cpp
  src/scheduler.cpp
  src/serve.cpp
  src/system_${SPAWNLOADER_OS}.cpp
  src/team.cpp
  src/watch.cpp
  src/workspace.cpp)
if(WIN32)
  target_sources(spawnloader_workers PRIVATE src/command_line_windows.cpp)
endif()
target_include_directories(spawnloader_workers PUBLIC include)
target_link_libraries(spawnloader_workers PUBLIC spawnloader_shm Threads::Threads PRIVATE ConcurrentQueue::headers)
spawnloader_settings(spawnloader_workers)

add_executable(spawnloader-host host/main_${SPAWNLOADER_OS}.cpp)
target_link_libraries(spawnloader-host PRIVATE spawnloader_workers ${CMAKE_DL_LIBS})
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
