/* What differs between the kernels that the module supports. Kbuild finds which this one has. */
#pragma once

#include <linux/memremap.h>
#include <linux/mm.h>
#ifdef ARCKFS_HAS_PFN_T
#include <linux/pfn_t.h>
#endif

static inline void arckfs_change_flags(struct vm_area_struct *area, vm_flags_t set,
				       vm_flags_t cleared)
{
#ifdef ARCKFS_HAS_VM_FLAGS_MOD
	vm_flags_mod(area, set, cleared);
#else
	area->vm_flags = (area->vm_flags | set) & ~cleared;
#endif
}

static inline struct dev_pagemap *arckfs_get_pagemap(unsigned long pfn)
{
#ifdef ARCKFS_HAS_PAGEMAP_HINT
	return get_dev_pagemap(pfn, NULL);
#else
	return get_dev_pagemap(pfn);
#endif
}

#ifdef CONFIG_ARCH_SUPPORTS_PMD_PFNMAP
static inline vm_fault_t arckfs_insert_huge(struct vm_fault *fault, unsigned long pfn,
					    bool writable)
{
#ifdef ARCKFS_HAS_PFN_T
	return vmf_insert_pfn_pmd(fault, __pfn_to_pfn_t(pfn, PFN_DEV), writable);
#else
	return vmf_insert_pfn_pmd(fault, pfn, writable);
#endif
}
#endif
