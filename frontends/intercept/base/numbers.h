// System calls that are newer than the oldest kernel headers we build with.
#pragma once

namespace arckfs_internal::preload {

constexpr long kSysCachestat = 451;
constexpr long kSysFchmodat2 = 452;
constexpr long kSysStatmount = 457;
constexpr long kSysSetxattrat = 463;
constexpr long kSysGetxattrat = 464;
constexpr long kSysListxattrat = 465;
constexpr long kSysRemovexattrat = 466;
constexpr long kSysOpenTreeAttr = 467;
constexpr long kSysFileGetattr = 468;
constexpr long kSysFileSetattr = 469;

}  // namespace arckfs_internal::preload
