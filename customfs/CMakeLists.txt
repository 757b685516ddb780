# KVFS and FPFS. They see only libarckfs's public headers, as anyone else's LibFS would.
set_directory_properties(PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/libfs/include)

add_library(arckfs-kvfs SHARED kvfs/kvfs.cc)
add_library(arckfs-kvfs-static STATIC kvfs/kvfs.cc)
target_link_libraries(arckfs-kvfs PUBLIC arckfs)
target_link_libraries(arckfs-kvfs-static PUBLIC arckfs-static)
arckfs_library(arckfs-kvfs kvfs ${CMAKE_CURRENT_SOURCE_DIR}/kvfs/include
               ${CMAKE_CURRENT_SOURCE_DIR}/kvfs/kvfs.map kvfs/arckfs-kvfs.pc.in)

add_library(fpfs MODULE fpfs/fpfs.cc)
# Without exceptions it does not bring the C++ library into the programs that load it.
target_compile_options(fpfs PRIVATE -fno-exceptions)
set_target_properties(fpfs PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/arckfs INSTALL_RPATH "")
install(TARGETS fpfs DESTINATION lib/arckfs)
