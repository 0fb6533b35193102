add_library(spawnloader_shm STATIC
  src/census.cpp
  src/doorbell_${SPAWNLOADER_OS}.cpp
  src/names_${SPAWNLOADER_OS}.cpp
  src/pool.cpp
  src/ring.cpp
  src/segment.cpp
  src/segment_${SPAWNLOADER_OS}.cpp)
target_include_directories(spawnloader_shm PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(spawnloader_shm PRIVATE $<BUILD_INTERFACE:BoostInterprocess::headers>)
target_compile_definitions(spawnloader_shm PRIVATE BOOST_ALL_NO_LIB)
if(WIN32)
  target_compile_definitions(spawnloader_shm PRIVATE BOOST_USE_WINDOWS_H)
  target_link_libraries(spawnloader_shm PRIVATE advapi32 bcrypt)
endif()
spawnloader_settings(spawnloader_shm)
