# Defines Deflate::deflate: the system's libdeflate, or else its decompressor, which is built here.
# SPAWNLOADER_INSTALLED_DEFLATE is what users of the installed library link in its place.
set(SPAWNLOADER_DEFLATE_SOURCE "" CACHE PATH "The source of libdeflate, to link statically instead of the system's")

# A wheel for Windows could not find a DLL of another package at run time.
if(NOT SPAWNLOADER_DEFLATE_SOURCE AND NOT WIN32)
  find_path(SPAWNLOADER_DEFLATE_INCLUDE_DIR libdeflate.h)
  find_library(SPAWNLOADER_DEFLATE_LIBRARY deflate)
  if(SPAWNLOADER_DEFLATE_INCLUDE_DIR AND SPAWNLOADER_DEFLATE_LIBRARY)
    add_library(Deflate::deflate INTERFACE IMPORTED)
    target_include_directories(Deflate::deflate INTERFACE "${SPAWNLOADER_DEFLATE_INCLUDE_DIR}")
    target_link_libraries(Deflate::deflate INTERFACE "${SPAWNLOADER_DEFLATE_LIBRARY}")
    set(SPAWNLOADER_INSTALLED_DEFLATE "${SPAWNLOADER_DEFLATE_LIBRARY}")
    return()
  endif()
endif()

set(deflate_source "${SPAWNLOADER_DEFLATE_SOURCE}")
if(NOT deflate_source)
  fetch_archive(libdeflate deflate_source)
endif()

enable_language(C)
set(deflate_files adler32.c deflate_decompress.c utils.c x86/cpu_features.c zlib_decompress.c)
list(TRANSFORM deflate_files PREPEND "${deflate_source}/lib/")
add_library(spawnloader_deflate STATIC ${deflate_files})
add_library(Deflate::deflate ALIAS spawnloader_deflate)
target_include_directories(spawnloader_deflate SYSTEM PUBLIC "${deflate_source}")
set_target_properties(spawnloader_deflate PROPERTIES UNITY_BUILD OFF)

install(TARGETS spawnloader_deflate ARCHIVE DESTINATION lib)
set(SPAWNLOADER_INSTALLED_DEFLATE
  "$<INSTALL_PREFIX>/lib/${CMAKE_STATIC_LIBRARY_PREFIX}spawnloader_deflate${CMAKE_STATIC_LIBRARY_SUFFIX}")
