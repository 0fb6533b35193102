function(add_extension name)
  if(SPAWNLOADER_OTHER_PYTHON)
    add_library(${name} MODULE ${ARGN})
    file(GLOB headers "${SPAWNLOADER_OTHER_PYTHON}/include/python3.*")
    target_include_directories(${name} SYSTEM PRIVATE "${SPAWNLOADER_OTHER_PYTHON}/include" ${headers})
    target_link_libraries(${name} PRIVATE pybind11::headers)
    set_target_properties(${name} PROPERTIES PREFIX "")
  else()
    pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  endif()
  if(SPAWNLOADER_OTHER_PYTHON AND WIN32)
    # MinGW links straight against the DLL. Its headers assume MSVC unless they are told that this is 64-bit Windows.
    file(GLOB python_dll "${SPAWNLOADER_OTHER_PYTHON}/python3?*.dll")
    target_compile_definitions(${name} PRIVATE MS_WIN64)
    target_link_libraries(${name} PRIVATE "${python_dll}")
    set_target_properties(${name} PROPERTIES SUFFIX ".pyd")
  elseif(NOT WIN32)
    # So that it works beside whichever libstdc++ torch or conda has loaded.
    target_link_options(${name} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  endif()
  if(SPAWNLOADER_TESTS) # A wheel is built without them.
    target_compile_definitions(${name} PRIVATE SPAWNLOADER_TEST_HOOKS)
  endif()
  spawnloader_settings(${name})
endfunction()

set(sources cache.cpp collate.cpp column.cpp cuda.cpp indices.cpp memory.cpp module.cpp native.cpp profile_timer.cpp
  system.cpp tensors.cpp trainer.cpp worker.cpp objects/bindings.cpp objects/fingerprint.cpp
  objects/program_reader.cpp objects/program_writer.cpp objects/state_graph.cpp objects/state_graph_hashes.cpp
  objects/state_graph_match.cpp)
list(TRANSFORM sources PREPEND bindings/)
add_extension(_native ${sources})
target_link_libraries(_native PRIVATE spawnloader_workers spawnloader_cuda_ipc DLPack::headers)

add_extension(_vision vision_bindings/convolution.cpp vision_bindings/files.cpp vision_bindings/gather.cpp
  vision_bindings/module.cpp vision_bindings/program.cpp vision_bindings/steps.cpp)
target_link_libraries(_vision PRIVATE spawnloader_vision)
if(NOT MSVC)
  target_compile_options(_vision PRIVATE -O1) # The work is in the library, and this halves the time to compile.
endif()

add_custom_target(spawnloader_package DEPENDS _native _vision spawnloader-host)
install(TARGETS _native _vision spawnloader-host
  LIBRARY DESTINATION spawnloader COMPONENT python EXCLUDE_FROM_ALL
  RUNTIME DESTINATION spawnloader COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${SPAWNLOADER_DATASET_HEADERS} DESTINATION spawnloader/include/spawnloader COMPONENT python EXCLUDE_FROM_ALL)
list(FILTER sources INCLUDE REGEX objects/)
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# cuda_ipc::Event and workers::Event would clash if this file were compiled together with the others.
set_source_files_properties(bindings/cuda.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
