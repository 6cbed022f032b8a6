/** A container asks to grow at this share of its limit. It lies above the 70% at which an SDK collects its garbage. */
export const GROW_ON_REPORT_SHARE = 0.75;
