# Sets `result` to NASM, which assembles libjpeg-turbo's SIMD code. On Windows it is downloaded if it is not installed.
function(require_nasm result)
  if(CMAKE_HOST_WIN32) # NASM's installer does not put it on the PATH.
    find_program(SPAWNLOADER_NASM nasm PATHS "$ENV{ProgramFiles}/NASM" "$ENV{LOCALAPPDATA}/bin/NASM")
  else()
    find_program(SPAWNLOADER_NASM nasm PATHS /usr/bin)
  endif()
  if(SPAWNLOADER_NASM)
    set(${result} "${SPAWNLOADER_NASM}" PARENT_SCOPE)
  elseif(CMAKE_HOST_WIN32)
    fetch_archive(nasm folder nasm.exe)
    set(${result} "${folder}/nasm.exe" PARENT_SCOPE)
  else()
    message(FATAL_ERROR "spawnloader needs NASM to build libjpeg-turbo. Install the package nasm. Or set the CMake "
      "option SPAWNLOADER_JPEG_SIMD=OFF, and Pillow will decode all JPEG files, which is slower.")
  endif()
endfunction()
