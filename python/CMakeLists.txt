set(sources arrays.cpp cuda.cpp memory.cpp module.cpp native.cpp trainer.cpp worker.cpp)
list(TRANSFORM sources PREPEND bindings/)
if(SPAWNLOADER_WINDOWS_PYTHON)
  # MinGW links straight against the DLL. Its headers assume MSVC unless they are told that this is 64-bit Windows.
  file(GLOB python_dll "${SPAWNLOADER_WINDOWS_PYTHON}/python3?*.dll")
  add_library(_native MODULE ${sources})
  target_include_directories(_native SYSTEM PRIVATE "${SPAWNLOADER_WINDOWS_PYTHON}/include")
  target_compile_definitions(_native PRIVATE MS_WIN64)
  target_link_libraries(_native PRIVATE pybind11::headers "${python_dll}")
  set_target_properties(_native PROPERTIES PREFIX "" SUFFIX ".pyd")
else()
  pybind11_add_module(_native NO_EXTRAS ${sources})
endif()
target_link_libraries(_native PRIVATE spawnloader_workers spawnloader_cuda_ipc DLPack::headers)
spawnloader_settings(_native)

add_custom_target(spawnloader_package DEPENDS _native spawnloader-host)
install(TARGETS _native spawnloader-host
  LIBRARY DESTINATION spawnloader COMPONENT python EXCLUDE_FROM_ALL
  RUNTIME DESTINATION spawnloader COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${SPAWNLOADER_DATASET_HEADERS} DESTINATION spawnloader/include/spawnloader COMPONENT python EXCLUDE_FROM_ALL)
