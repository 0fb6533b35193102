include(HeaderLibrary)
find_header_library(DLPack dlpack/dlpack.h)
