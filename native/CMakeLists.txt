cmake_minimum_required(VERSION 3.20)
project(allocscope LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

# The engine: one per process, shared by Python, by C hosts and by the runtimes that load it.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS core/*.cpp backends/*.cpp adapters/*.cpp)
add_library(allocscope SHARED ${engine_sources})
target_include_directories(allocscope PUBLIC include .)
target_compile_options(allocscope PRIVATE -Wall -Wextra -fno-semantic-interposition -fno-plt)
# A request crosses three source files, and should not pay for a call between each.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_lto)
if(has_lto)
  # Not through CMake's own property, whose flags clang-tidy does not know.
  target_compile_options(allocscope PRIVATE -flto=auto)
  target_link_options(allocscope PRIVATE -flto=auto)
endif()
# Runtimes keep pointers into it, so it must never be unloaded.
target_link_options(allocscope PRIVATE -Wl,-Bsymbolic-functions -Wl,-z,nodelete)
target_link_libraries(allocscope PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  # Opens, reports and exports files. It needs no engine, and nothing in it is specific to Linux.
  file(GLOB reader_sources CONFIGURE_DEPENDS python/reader/*.cpp reader/*.cpp)
  nanobind_add_module(_reader NOMINSIZE NB_DOMAIN allocscope ${reader_sources})
  target_include_directories(_reader PRIVATE include .)
  # Sums over a damaged file may overflow; they must wrap, not be undefined.
  target_compile_options(_reader PRIVATE -Wall -Wextra -fwrapv)

  file(GLOB module_sources CONFIGURE_DEPENDS python/*.cpp simulation/*.cpp)
  nanobind_add_module(_native NOMINSIZE NB_DOMAIN allocscope ${module_sources})
  target_compile_options(_native PRIVATE -Wall -Wextra)
  target_link_libraries(_native PRIVATE allocscope)
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS allocscope _native _reader LIBRARY DESTINATION inspector)
  install(FILES include/allocscope.h DESTINATION inspector/include)
endif()
