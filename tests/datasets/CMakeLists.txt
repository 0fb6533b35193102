add_custom_target(spawnloader_test_libraries DEPENDS cuda_double)

function(test_library name kind source)
  add_library(${name} ${kind} ${source})
  target_link_libraries(${name} PRIVATE spawnloader::dataset)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  spawnloader_settings(${name})
  add_dependencies(spawnloader_test_libraries ${name})
endfunction()

test_library(obedient MODULE obedient.cpp)
test_library(first_version MODULE first_version.cpp)
test_library(stuck_at_exit MODULE stuck_at_exit.cpp)
test_library(no_symbol MODULE unloadable.cpp ENTRY=something_else)
test_library(wrong_version MODULE unloadable.cpp ENTRY=spawnloader_dataset)

# Its dependency is built where it will not be found.
test_library(lost_helper SHARED unloadable.cpp ENTRY=helper)
set(elsewhere "${CMAKE_CURRENT_BINARY_DIR}/elsewhere")
set_target_properties(lost_helper PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${elsewhere}" RUNTIME_OUTPUT_DIRECTORY "${elsewhere}")
test_library(needs_helper MODULE unloadable.cpp ENTRY=spawnloader_dataset NEEDS_HELPER)
target_link_libraries(needs_helper PRIVATE lost_helper)
set_target_properties(needs_helper PROPERTIES SKIP_BUILD_RPATH ON)

if(SPAWNLOADER_PYTHON) # The sanitizers' builds are quicker without its kernels.
  test_library(every_transform MODULE every_transform.cpp)
  target_link_libraries(every_transform PRIVATE spawnloader::image_folder)
endif()
