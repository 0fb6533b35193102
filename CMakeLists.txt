
cmake_minimum_required(VERSION 3.25)
project(kernels CXX)
set(MSVC TRUE)
include("/work/main/cmake/Settings.cmake")
foreach(name Deflate::deflate Highway::headers JpegTurbo::jpeg)
  add_library(${name} INTERFACE IMPORTED)
endforeach()
add_subdirectory("/work/main/vision" vision)
