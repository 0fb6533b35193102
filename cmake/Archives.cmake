# The releases that a build downloads when it finds no installed copy. Each archive is under 3 MB.
include(FetchArchive)

macro(declare_boost module sha256)
  declare_github_archive(boost-${module} boostorg/${module} boost-1.88.0 ${sha256})
  list(APPEND SPAWNLOADER_BOOST_ARCHIVES boost-${module})
endmacro()

# Boost.Interprocess, and the modules whose headers our part of it includes.
declare_boost(assert a008b8b8033878a046f70adacbf861ee72502713af93ac00d99728582c37066f)
declare_boost(config 355b966b344e634cbd7fce9981bc5aaa187a98a2bfbe5f56bb38a98cb7a3e2bb)
declare_boost(container af64e649f84c5de095db3e7d1fc121dfbf15890e3d7cefb94666fb0c8779295a)
declare_boost(interprocess d4fd8fbeb0043fe9e74b134e3c6a76cb521f95cae40896b6a5c0fc0e2333105a)
declare_boost(intrusive 73825a692fcb5be2ba72c08d4868358e481dd1495a54e76a2dce0fa6f4380554)
declare_boost(move c8129f7719e4e2beb91f7f0dfb6746485f6adcb48e167c7fbd1708729a4845c9)
declare_boost(predef d2403bcc6adba9b5940e91cd1b2075e81ae0b7d975c95d8a814ef08204c3ed34)
declare_boost(winapi fea352fc58e6e73edcc1e14ab6d8dfed4ec89c9fa1ad91d276412bf47a1b27a7)

declare_github_archive(concurrentqueue cameron314/concurrentqueue v1.0.4
  87fbc9884d60d0d4bf3462c18f4c0ee0a9311d0519341cac7cbd361c885e5281)
declare_github_archive(dlpack dmlc/dlpack v1.0
  f8cfdcb634ff3cf0e3d9a3426e019e1c6469780a3b0020c9bc4ecc09cf9abcb1)
declare_github_archive(highway google/highway 1.0.3
  566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
declare_github_archive(libdeflate ebiggers/libdeflate v1.14
  89e7df898c37c3427b0f39aadcf733731321a278771d20fc553f92da8d4808ac)
declare_github_archive(libjpeg-turbo libjpeg-turbo/libjpeg-turbo 2.1.5
  254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c)
declare_github_archive(xxhash Cyan4973/xxHash v0.8.1
  3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)
declare_archive(nasm nasm-2.16.03-win64.zip
  https://www.nasm.us/pub/nasm/releasebuilds/2.16.03/win64/nasm-2.16.03-win64.zip
  3ee4782247bcb874378d02f7eab4e294a84d3d15f3f6ee2de2f47a46aa7226e6)

# pip provides these two as build requirements. cuda.h is the same on both systems.
declare_archive(cuda cuda_cudart-linux-x86_64-12.4.127-archive.tar.xz
  https://developer.download.nvidia.com/compute/cuda/redist/cuda_cudart/linux-x86_64/cuda_cudart-linux-x86_64-12.4.127-archive.tar.xz
  0483bff9a36e7a44465db3cd42874f6f70f019297dcf803fbefcbf58d7448c8f)
declare_github_archive(pybind11 pybind/pybind11 v3.1.0
  ef712655692a2e9bf7bb7874c022564a45f91d847ddee987e720cd9e28849665)

# Only for tests and benchmarks.
declare_github_archive(benchmark google/benchmark v1.9.1
  32131c08ee31eeff2c8968d7e874f3cb648034377dfc32a4c377fa8796d84981)
declare_github_archive(googletest google/googletest release-1.12.1
  81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)
