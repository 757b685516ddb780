add_library(arckfs-service STATIC hosted_service.cc kernel_service.cc)
target_link_libraries(arckfs-service PUBLIC arckfs-verification PRIVATE TBB::tbb)

add_executable(arckfs-verifier main.cc)
target_link_libraries(arckfs-verifier PRIVATE arckfs-service CLI11::CLI11 PkgConfig::systemd)
target_compile_definitions(arckfs-verifier PRIVATE ARCKFS_VERSION="${PROJECT_VERSION}")
target_compile_options(arckfs-verifier PRIVATE -O0 -g1)  # optimising CLI11 takes long
install(TARGETS arckfs-verifier)
