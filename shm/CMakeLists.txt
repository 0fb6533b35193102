add_library(spawnloader_shm STATIC
  cache.cpp
  cache_growth.cpp
  doorbell_${SPAWNLOADER_OS}.cpp
  names_${SPAWNLOADER_OS}.cpp
  pool.cpp
  ring.cpp
  segment.cpp
  segment_${SPAWNLOADER_OS}.cpp
  usage.cpp)
target_include_directories(spawnloader_shm PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_link_libraries(spawnloader_shm PRIVATE $<BUILD_INTERFACE:BoostInterprocess::headers> $<BUILD_INTERFACE:XXHash::headers>)
target_compile_definitions(spawnloader_shm PRIVATE BOOST_ALL_NO_LIB)
if(WIN32)
  target_compile_definitions(spawnloader_shm PRIVATE BOOST_USE_WINDOWS_H)
  target_link_libraries(spawnloader_shm PRIVATE advapi32 bcrypt)
endif()
spawnloader_settings(spawnloader_shm)
