add_library(spawnloader_vision STATIC
  decoding/decoder.cpp
  decoding/jpeg.cpp
  decoding/jpeg_markers.cpp
  decoding/png.cpp
  kernels/cpu.cpp
  kernels/huffman.cpp
  kernels/path_plain.cpp
  kernels/path_sse4.cpp
  operations/blur.cpp
  operations/colour.cpp
  operations/geometry.cpp
  operations/resize.cpp
  renderer/output.cpp
  renderer/renderer.cpp
  steps/generator.cpp
  steps/matrices.cpp
  steps/rendering.cpp)
target_link_libraries(spawnloader_vision PRIVATE spawnloader_vision_avx2 $<BUILD_INTERFACE:JpegTurbo::jpeg>
  "$<INSTALL_INTERFACE:${SPAWNLOADER_INSTALLED_JPEG}>" $<BUILD_INTERFACE:Deflate::deflate>
  "$<INSTALL_INTERFACE:${SPAWNLOADER_INSTALLED_DEFLATE}>")
# Highway is set up for one path in each file, and libjpeg's header defines common words.
set_source_files_properties(kernels/path_plain.cpp kernels/path_sse4.cpp decoding/jpeg.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# MSVC also uses AVX2 in this file's copies of inline functions, such as std::vector's. A linker keeps the first copy
# that it meets, so this is a library that comes after the code for any processor.
add_library(spawnloader_vision_avx2 STATIC kernels/path_avx2.cpp)
if(MSVC)
  target_compile_options(spawnloader_vision_avx2 PRIVATE /arch:AVX2)
endif()

foreach(target spawnloader_vision spawnloader_vision_avx2)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:Highway::headers>)
  spawnloader_settings(${target})
  if(MSVC)
    target_compile_options(${target} PRIVATE /fp:precise /EHsc-) # Exceptions pass through libjpeg.
  else()
    target_compile_options(${target} PRIVATE -ffp-contract=off) # Pillow rounds each product.
  endif()
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC spills AVX registers with aligned moves, but does not align the Windows stack for them (GCC bug 54412).
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
endforeach()
