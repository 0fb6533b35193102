option(SPAWNLOADER_WARNINGS_AS_ERRORS "Fail the build on a warning in the project's own code" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The empty generator expression stops multi-configuration generators from adding a subfolder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin$<0:>")

# Chooses the body of each OS concept: process_${SPAWNLOADER_OS}.cpp.
if(WIN32)
  set(SPAWNLOADER_OS windows)
else()
  set(SPAWNLOADER_OS linux)
endif()

if(SKBUILD)
  set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded) # So that a wheel needs no redistributable.
endif()
if(MINGW AND NOT ZIG) # Zig always links its runtime statically, and would take the option for a request for an archive.
  add_link_options(-static) # So that nothing needs MinGW's own DLLs.
endif()

function(spawnloader_settings target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W4 /permissive- /utf-8 /Zc:__cplusplus /bigobj /wd4324) # It warns of every alignas.
    target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS _CRT_NONSTDC_NO_WARNINGS)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wno-missing-field-initializers)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict) # GCC 12 warns of every "text" + std::string.
  endif()
  if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage) # It takes each source for a header.
  endif()
  if(WIN32)
    target_compile_definitions(${target} PRIVATE UNICODE _UNICODE NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0a00)
  endif()
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${SPAWNLOADER_WARNINGS_AS_ERRORS})
endfunction()
