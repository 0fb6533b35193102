# Defines JpegTurbo::jpeg: the system's libjpeg-turbo, or else a static one that is built here.
# SPAWNLOADER_INSTALLED_JPEG is what users of the installed library link in its place.
set(SPAWNLOADER_JPEG_SOURCE "" CACHE PATH "The source of libjpeg-turbo, to link statically instead of the system's")
option(SPAWNLOADER_JPEG_SIMD "Build libjpeg-turbo with its SIMD code, which needs NASM" ON)

add_library(JpegTurbo::jpeg INTERFACE IMPORTED)
if(NOT SPAWNLOADER_JPEG_SOURCE)
  find_package(JPEG QUIET)
  if(JPEG_FOUND)
    include(CheckCXXSymbolExists)
    set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
    # Not every distribution installs jpegint.h, through which vision/decoding/jpeg.cpp replaces the Huffman reader.
    check_cxx_symbol_exists(LIBJPEG_TURBO_VERSION_NUMBER "stdio.h;jpeglib.h;jpegint.h" SPAWNLOADER_JPEG_IS_TURBO)
    unset(CMAKE_REQUIRED_INCLUDES)
  endif()
  # A wheel for Windows could not find a DLL of another package at run time.
  if(SPAWNLOADER_JPEG_IS_TURBO AND NOT (SKBUILD AND WIN32))
    target_link_libraries(JpegTurbo::jpeg INTERFACE JPEG::JPEG)
    set(SPAWNLOADER_INSTALLED_JPEG JPEG::JPEG)
    return()
  endif()
endif()

# libjpeg-turbo refuses to be a subdirectory of another project.
include(ExternalProject)
include(Nasm)
set(jpeg_prefix "${PROJECT_BINARY_DIR}/jpeg-turbo")
set(jpeg_options
  -DCMAKE_BUILD_TYPE=Release
  -DCMAKE_POLICY_VERSION_MINIMUM=3.5
  -DCMAKE_POSITION_INDEPENDENT_CODE=ON
  "-DCMAKE_ARCHIVE_OUTPUT_DIRECTORY=${jpeg_prefix}/lib"
  "-DCMAKE_ARCHIVE_OUTPUT_DIRECTORY_RELEASE=${jpeg_prefix}/lib"
  "-DCMAKE_INSTALL_PREFIX=${jpeg_prefix}" # Nothing is installed, but its default is no valid path in a cross build.
  -DENABLE_SHARED=OFF
  -DWITH_TURBOJPEG=OFF)
foreach(setting CMAKE_TOOLCHAIN_FILE CMAKE_C_COMPILER CMAKE_MAKE_PROGRAM)
  if(${setting})
    list(APPEND jpeg_options "-D${setting}=${${setting}}")
  endif()
endforeach()
if(MSVC)
  set(jpeg_library "${jpeg_prefix}/lib/jpeg-static.lib")
  if(NOT CMAKE_MSVC_RUNTIME_LIBRARY STREQUAL "MultiThreaded")
    list(APPEND jpeg_options -DWITH_CRT_DLL=ON)
  endif()
else()
  set(jpeg_library "${jpeg_prefix}/lib/libjpeg.a")
endif()
if(SPAWNLOADER_JPEG_SIMD)
  require_nasm(nasm)
  list(APPEND jpeg_options "-DCMAKE_ASM_NASM_COMPILER=${nasm}" -DREQUIRE_SIMD=ON -DWITH_SIMD=ON)
else()
  list(APPEND jpeg_options -DWITH_SIMD=OFF)
endif()

set(jpeg_source "${SPAWNLOADER_JPEG_SOURCE}")
if(NOT jpeg_source)
  fetch_archive(libjpeg-turbo jpeg_source)
endif()
ExternalProject_Add(jpeg_turbo
  SOURCE_DIR "${jpeg_source}"
  PREFIX "${jpeg_prefix}"
  BINARY_DIR "${jpeg_prefix}/build"
  CMAKE_ARGS ${jpeg_options}
  BUILD_COMMAND "${CMAKE_COMMAND}" --build . --config Release --target jpeg-static
  INSTALL_COMMAND ""
  BUILD_BYPRODUCTS "${jpeg_library}"
  EXCLUDE_FROM_ALL ON)
file(MAKE_DIRECTORY "${jpeg_prefix}/build")
target_include_directories(JpegTurbo::jpeg INTERFACE "${jpeg_source}" "${jpeg_prefix}/build")
# These folders are then searched before vcpkg's or conda's, which may hold the headers of another libjpeg.
set_target_properties(JpegTurbo::jpeg PROPERTIES SYSTEM OFF)
target_link_libraries(JpegTurbo::jpeg INTERFACE "${jpeg_library}")
add_dependencies(JpegTurbo::jpeg jpeg_turbo)

set(jpeg_installed_name "${CMAKE_STATIC_LIBRARY_PREFIX}spawnloader_jpeg${CMAKE_STATIC_LIBRARY_SUFFIX}")
install(FILES "${jpeg_library}" DESTINATION lib RENAME "${jpeg_installed_name}")
set(SPAWNLOADER_INSTALLED_JPEG "$<INSTALL_PREFIX>/lib/${jpeg_installed_name}")
