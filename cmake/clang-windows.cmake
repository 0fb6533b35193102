# Clang, LLD and libc++ for Windows on the UCRT, as Zig bundles them.
include("${CMAKE_CURRENT_LIST_DIR}/mingw-w64.cmake")
find_program(ZIG zig HINTS "${CMAKE_CURRENT_LIST_DIR}/../.dev/zig/bin" REQUIRED)
set(CMAKE_C_COMPILER "${ZIG}" cc -target x86_64-windows-gnu)
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target x86_64-windows-gnu)
set(CMAKE_AR x86_64-w64-mingw32-ar CACHE STRING "")
set(CMAKE_RANLIB x86_64-w64-mingw32-ranlib CACHE STRING "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF) # Zig does not know the option that it needs.
