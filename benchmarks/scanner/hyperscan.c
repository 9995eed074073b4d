// Scan some texts with Hyperscan, and keep what it reports, with no Python in between.
#include <hs/hs.h>
#include <stdint.h>

typedef struct {
    int64_t *rows;
    int64_t room, count, text;
} Found;

static int keep(unsigned pattern, unsigned long long start, unsigned long long end, unsigned flags,
                void *context) {
    Found *found = context;
    if (found->count < found->room) {
        int64_t *row = found->rows + 4 * found->count;
        row[0] = pattern, row[1] = start, row[2] = end, row[3] = found->text;
    }
    found->count++;
    return 0;
}

// Text k runs from bounds[k] to bounds[k + 1]. Returns the number of matches, or -1.
int64_t scan(const hs_database_t *database, hs_scratch_t *scratch, const char *text,
             const int64_t *bounds, int64_t texts, int64_t *rows, int64_t room) {
    Found found = {rows, room, 0, 0};
    for (; found.text < texts; found.text++) {
        int64_t low = bounds[found.text], high = bounds[found.text + 1];
        if (hs_scan(database, text + low, high - low, 0, scratch, keep, &found) != HS_SUCCESS)
            return -1;
    }
    return found.count;
}
