foreach(layer storage badpages mkfs fsck open grow)
  arckfs_layer(${layer} ${layer})
endforeach()
