add_executable(spawnloader_fake_host fake_host.cpp)
target_link_libraries(spawnloader_fake_host PRIVATE spawnloader_workers)
spawnloader_settings(spawnloader_fake_host)

add_executable(spawnloader_tests
  codec_test.cpp
  crew_test.cpp
  faults_test.cpp
  main.cpp
  memory_test.cpp
  scheduler_test.cpp
  shm_test.cpp)
target_link_libraries(spawnloader_tests PRIVATE spawnloader_workers GTest::gtest)
add_dependencies(spawnloader_tests spawnloader_fake_host)
spawnloader_settings(spawnloader_tests)
add_test(NAME spawnloader_tests COMMAND spawnloader_tests)
