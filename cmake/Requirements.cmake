# Stops the build, before any download, on a machine that spawnloader does not support.
include(CheckCXXSourceCompiles)

if(NOT WIN32 AND NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "spawnloader runs on Windows and Linux, not on ${CMAKE_SYSTEM_NAME}")
endif()

block()
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  # The compiler is asked, because CMAKE_SYSTEM_PROCESSOR names the build machine under Visual Studio.
  check_cxx_source_compiles("
    #if !(defined(__x86_64__) || defined(_M_X64)) || defined(_M_ARM64EC)
    #error
    #endif
    static_assert(sizeof(void*) == 8);" SPAWNLOADER_IS_X86_64)
  if(NOT SPAWNLOADER_IS_X86_64)
    unset(SPAWNLOADER_IS_X86_64 CACHE)
    message(FATAL_ERROR "spawnloader runs only on x86-64, and the compiler builds for another processor. "
      "Use a 64-bit Python for x86-64 (AMD64). On Windows, also use the x64 tools or a plain command prompt.")
  endif()
  check_cxx_source_compiles("
    #include <version>
    static_assert(__cpp_lib_bit_cast && __cpp_lib_ranges && __cpp_lib_span);" SPAWNLOADER_HAS_CXX20)
  if(NOT SPAWNLOADER_HAS_CXX20)
    unset(SPAWNLOADER_HAS_CXX20 CACHE)
    message(FATAL_ERROR "spawnloader needs C++20, which ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} or its "
      "standard library lacks. Use Visual Studio 2022 or GCC 12, or a newer one.")
  endif()
endblock()
