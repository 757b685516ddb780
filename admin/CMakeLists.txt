foreach(layer migrate storage badpages mkfs fsck open grow)
  arckfs_layer(${layer} ${layer})
endforeach()
