# Only the headers: vision/kernels/cpu.cpp chooses the vector path.
include(HeaderLibrary)
find_header_library(Highway hwy/highway.h)
