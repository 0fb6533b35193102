include(FindPackageHandleStandardArgs)

# The body of a find module for a library that is only headers. It defines the target ${name}::headers.
macro(find_header_library name header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
  find_package_handle_standard_args(${name} REQUIRED_VARS ${name}_INCLUDE_DIR)
  if(${name}_FOUND AND NOT TARGET ${name}::headers)
    add_library(${name}::headers INTERFACE IMPORTED)
    target_include_directories(${name}::headers INTERFACE "${${name}_INCLUDE_DIR}")
  endif()
endmacro()
