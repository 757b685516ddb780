# The verifier and admin/, in one archive.
add_library(arckfs-verification STATIC daemon/log.cc)
target_link_libraries(arckfs-verification
  PUBLIC absl::btree absl::flat_hash_map absl::flat_hash_set
  PRIVATE arckfs-core arckfs-hosted arckfs-rendezvous arckfs-corestate arckfs-device absl::strings
          TBB::tbb)

# Compiles a folder as one layer of that archive. A layer may use only the layers before it, which
# the test Layers.UseOnlyThoseBeforeThem checks in their symbols.
function(arckfs_layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(arckfs-layer-${name} OBJECT ${sources})
  target_link_libraries(arckfs-verification PRIVATE arckfs-layer-${name})
  set_property(GLOBAL APPEND PROPERTY ARCKFS_LAYERS arckfs-layer-${name})
endfunction()

foreach(layer checks settle ops)
  arckfs_layer(${layer} ${layer})
endforeach()
arckfs_layer(engine .)
