add_executable(spawnloader_fake_host fake_host.cpp)
target_link_libraries(spawnloader_fake_host PRIVATE spawnloader_workers)
spawnloader_settings(spawnloader_fake_host)
add_dependencies(spawnloader_test_libraries spawnloader_fake_host) # The Python tests count starts with it.

add_executable(spawnloader_tests
  main.cpp
  cuda_ipc/device_block_test.cpp
  loader/loader_test.cpp
  loader/upload_test.cpp
  shm/cache_test.cpp
  shm/doorbell_test.cpp
  shm/pool_test.cpp
  shm/ring_test.cpp
  shm/segment_test.cpp
  workers/host/packer_test.cpp
  workers/memory/memory_test.cpp
  workers/pool/host_pool_test.cpp
  workers/pool/prestart_test.cpp
  workers/protocol/encoding_test.cpp
  workers/scheduling/faults_test.cpp
  workers/scheduling/recovery_test.cpp
  workers/scheduling/scheduler_test.cpp
  workers/scheduling/worker_group_test.cpp)
target_include_directories(spawnloader_tests PRIVATE .)
target_link_libraries(spawnloader_tests PRIVATE spawnloader spawnloader_workers spawnloader_cuda_ipc DLPack::headers GTest::gtest)
add_dependencies(spawnloader_tests spawnloader_test_libraries spawnloader_consumer)
if(SPAWNLOADER_PYTHON) # Only then is its dataset built.
  target_sources(spawnloader_tests PRIVATE loader/image_cache_test.cpp)
endif()
if(WIN32)
  target_sources(spawnloader_tests PRIVATE workers/os/paging_file_test.cpp workers/os/strict_windows_test.cpp)
  set_source_files_properties(workers/os/strict_windows_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(spawnloader_tests PRIVATE windows_double)
  target_link_libraries(spawnloader_fake_host PRIVATE windows_double)
endif()
target_compile_definitions(spawnloader_tests PRIVATE CUDA_DOUBLE="$<TARGET_FILE_NAME:cuda_double>")
spawnloader_settings(spawnloader_tests)
# `dev.py fuzz` builds it with libFuzzer. It is here for the linters.
add_library(spawnloader_fuzz OBJECT EXCLUDE_FROM_ALL ../fuzz/decoders.cpp ../fuzz/images.cpp)
set_target_properties(spawnloader_fuzz PROPERTIES UNITY_BUILD OFF) # Each defines the entry point.
target_link_libraries(spawnloader_fuzz PRIVATE spawnloader_workers Deflate::deflate JpegTurbo::jpeg)

add_test(NAME spawnloader_tests COMMAND spawnloader_tests)

if(NOT MSVC)
  target_compile_options(spawnloader_tests PRIVATE -O0) # Optimising them takes far longer than running them.
endif()
if(MINGW)
  target_compile_options(spawnloader_tests PRIVATE -Wa,-mbig-obj)
endif()
