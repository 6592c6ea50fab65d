// Count a kernel's accesses to the arrays that have an entry for each score.
//
// Under -fsanitize=kernel-address g++ calls one of these before every load and store, so nothing depends on the
// kernel's source declaring them.

#define UNCOUNTED extern "C" __attribute__((no_sanitize("kernel-address")))

struct Watched { unsigned long start, stop, loads, bytes_read, bytes_written; };
Watched watched[3];

UNCOUNTED void __asan_loadN_noabort(unsigned long address, unsigned long bytes) {
    for (Watched& array : watched) {
        if (address >= array.start && address < array.stop) ++array.loads, array.bytes_read += bytes;
    }
}

UNCOUNTED void __asan_storeN_noabort(unsigned long address, unsigned long bytes) {
    for (Watched& array : watched) {
        if (address >= array.start && address < array.stop) array.bytes_written += bytes;
    }
}

#define OF_SIZE(bytes)                                                                                          \
    UNCOUNTED void __asan_load##bytes##_noabort(unsigned long address) { __asan_loadN_noabort(address, bytes); } \
    UNCOUNTED void __asan_store##bytes##_noabort(unsigned long address) { __asan_storeN_noabort(address, bytes); }
OF_SIZE(1) OF_SIZE(2) OF_SIZE(4) OF_SIZE(8) OF_SIZE(16)

UNCOUNTED void __asan_handle_no_return() {}
UNCOUNTED void __asan_before_dynamic_init(const char*) {}
UNCOUNTED void __asan_after_dynamic_init() {}
