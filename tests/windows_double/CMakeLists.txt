# Objects and not an archive, so that the linker keeps the files that nothing calls.
add_library(windows_double OBJECT imports.cpp processes.cpp sections.cpp volumes.cpp)
target_include_directories(windows_double INTERFACE .)
spawnloader_settings(windows_double)
