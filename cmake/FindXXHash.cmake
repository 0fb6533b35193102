include(HeaderLibrary)
find_header_library(XXHash xxhash.h)
