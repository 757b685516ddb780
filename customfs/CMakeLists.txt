# KVFS and FPFS. They see only libarckfs's public headers, as anyone else's LibFS would.
set_directory_properties(PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/libfs/include)

add_library(arckfs-kvfs SHARED kvfs/kvfs.cc)
add_library(arckfs-kvfs-static STATIC kvfs/kvfs.cc)
target_link_libraries(arckfs-kvfs PUBLIC arckfs)
target_link_libraries(arckfs-kvfs-static PUBLIC arckfs-static)
foreach(library arckfs-kvfs arckfs-kvfs-static)
  target_include_directories(${library} PUBLIC kvfs/include)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME arckfs-kvfs)
endforeach()
set_target_properties(arckfs-kvfs PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_options(arckfs-kvfs PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/libfs/arckfs.map)

set(pc_includedir ${CMAKE_CURRENT_SOURCE_DIR}/kvfs/include)
configure_file(kvfs/arckfs-kvfs.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/arckfs-kvfs.pc @ONLY)
set(pc_includedir "\${prefix}/include")
configure_file(kvfs/arckfs-kvfs.pc.in arckfs-kvfs.pc @ONLY)

install(TARGETS arckfs-kvfs arckfs-kvfs-static)
install(DIRECTORY kvfs/include/arckfs TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/arckfs-kvfs.pc DESTINATION lib/pkgconfig)

add_library(fpfs MODULE fpfs/fpfs.cc)
# Without exceptions it does not bring the C++ library into the programs that load it.
target_compile_options(fpfs PRIVATE -fno-exceptions)
set_target_properties(fpfs PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/arckfs INSTALL_RPATH "")
install(TARGETS fpfs DESTINATION lib/arckfs)
