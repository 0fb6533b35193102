add_library(spawnloader_vision STATIC
  decoding/jpeg.cpp
  decoding/jpeg_markers.cpp
  kernels/cpu.cpp
  kernels/huffman.cpp
  kernels/kernels.cpp
  operations/colour.cpp
  operations/geometry.cpp
  operations/resize.cpp
  renderer/output.cpp
  renderer/renderer.cpp
  steps/generator.cpp
  steps/rendering.cpp)
target_include_directories(spawnloader_vision PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_link_libraries(spawnloader_vision PRIVATE $<BUILD_INTERFACE:Highway::headers> $<BUILD_INTERFACE:JpegTurbo::jpeg>
  "$<INSTALL_INTERFACE:${SPAWNLOADER_INSTALLED_JPEG}>")
spawnloader_settings(spawnloader_vision)
# The first includes itself, and libjpeg's header defines common words.
set_source_files_properties(kernels/kernels.cpp decoding/jpeg.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(MSVC)
  target_compile_options(spawnloader_vision PRIVATE /fp:precise /EHsc-) # Exceptions pass through libjpeg.
else()
  target_compile_options(spawnloader_vision PRIVATE -ffp-contract=off) # Pillow rounds each product.
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC spills AVX registers with aligned moves, but does not align the Windows stack for them (GCC bug 54412).
  target_compile_options(spawnloader_vision PRIVATE -Wa,-muse-unaligned-vector-move)
endif()
