// The kernels of ours.py for ISPC, on one thread. Each array is followed by its sizes.

typedef uniform int Size;
typedef uniform float Number;
#define IN(type, name) const uniform type name[]
#define OUT(type, name) uniform type name[]

// Sets out[i] to VALUE from `first` to `end`, past the caches where the addresses are aligned.
#define STREAM(out, first, end, VALUE)                                                    \
    {                                                                                     \
        Size skew = (uniform int)((-(uniform int64)(out + first) & 63) >> 2);             \
        Size low = min(first + skew, end);                                                \
        Size high = low + ((end - low) & -programCount);                                  \
        foreach (i = first ... low) out[i] = VALUE;                                       \
        for (Size at = low; at < high; at += programCount) {                              \
            int i = at + programIndex;                                                    \
            streaming_store(out + at, VALUE);                                             \
        }                                                                                 \
        foreach (i = high ... end) out[i] = VALUE;                                        \
    }

export void mandelbrot(Number left, Number top, Number pixel, Size limit,
                       OUT(int, out), Size rows, Size columns) {
    for (Size row = 0; row < rows; row++) {
        foreach (column = 0 ... columns) {
            float cx = left + (float)column * pixel, cy = top + (uniform float)row * pixel;
            float x = 0, y = 0;
            int steps = 0;
            bool inside = true;
            // Lanes that have escaped go on unmasked, which saves blending x and y.
            for (Size k = 0; k < limit; k++) {
                float xx = x * x, yy = y * y;
                inside = and(inside, xx + yy <= 4.0f);
                if (none(inside)) break;
                y = 2.0f * x * y + cy;
                x = xx - yy + cx;
                steps += (int)inside;
            }
            out[row * columns + column] = steps;
        }
    }
}

export void entropy(IN(uint8, data), Size, Size window, Size step, OUT(float, out), Size n) {
    for (Size i = 0; i < n; i++) {
        // Four tables, so that a run of one byte does not wait for its own count.
        uniform int counts[4][256];
        foreach (byte = 0 ... 256) {
            counts[0][byte] = counts[1][byte] = counts[2][byte] = counts[3][byte] = 0;
        }
        const uniform uint8 *uniform bytes = data + i * step;
        Size k = 0;
        for (; k + 4 <= window; k += 4) {
            counts[0][bytes[k]]++;
            counts[1][bytes[k + 1]]++;
            counts[2][bytes[k + 2]]++;
            counts[3][bytes[k + 3]]++;
        }
        for (; k < window; k++) counts[0][bytes[k]]++;
        float bits = 0;
        foreach (byte = 0 ... 256) {
            int count = counts[0][byte] + counts[1][byte] + counts[2][byte] + counts[3][byte];
            if (count > 0) {
                float p = (float)count / (uniform float)window;
                bits -= p * log(p);
            }
        }
        out[i] = reduce_add(bits) * 1.4426950408889634f;
    }
}

export void collatz(IN(int64, starts), Size, OUT(int, out), Size count) {
    foreach (i = 0 ... count) {
        uint64 n = starts[i];
        int steps = 0;
        while (n != 1) {
            n = select((n & 1) == 0, (int64)(n >> 1), (int64)(n + n + n + 1));
            steps++;
        }
        out[i] = steps;
    }
}

static inline uint32 mixed(uint32 h) {
    h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
    h = (h ^ (h >> 13)) * 0xC2B2AE35u;
    return h ^ (h >> 16);
}

export void hash_mix(IN(uint32, keys), Size, OUT(uint32, out), Size n) {
    STREAM(out, 0, n, mixed(keys[i]))
}

// Abramowitz and Stegun's formula 7.1.26, since ISPC has no erf.
static inline float normal_cdf(float x) {
    float z = abs(x) * 0.7071067811865476f;
    float t = 1.0f / (1.0f + 0.3275911f * z);
    float series = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
    float tail = 0.5f * t * (0.254829592f + t * (-0.284496736f + t * series)) * exp(-z * z);
    return select(x < 0, tail, 1.0f - tail);
}

export void black_scholes(IN(float, spot), Size, IN(float, strike), Size, IN(float, years), Size,
                          Number rate, Number volatility, OUT(float, out), Size n) {
    foreach (i = 0 ... n) {
        float s = spot[i], k = strike[i], t = years[i];
        float spread = volatility * sqrt(t);
        float d1 = (log(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
        out[i] = s * normal_cdf(d1) - k * exp(-rate * t) * normal_cdf(d1 - spread);
    }
}

export void nbody(IN(float, position), Size n, Size, IN(float, mass), Size, Number softening,
                  OUT(float, out), Size, Size) {
    foreach (i = 0 ... n) {
        float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
        float ax = 0, ay = 0, az = 0;
        for (Size j = 0; j < n; j++) {
            float dx = position[3 * j] - x, dy = position[3 * j + 1] - y;
            float dz = position[3 * j + 2] - z;
            float squared = dx * dx + dy * dy + dz * dz + softening;
            float pull = mass[j] / (squared * sqrt(squared));
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        out[3 * i] = ax;
        out[3 * i + 1] = ay;
        out[3 * i + 2] = az;
    }
}

export void saxpy(Number a, IN(float, x), Size, IN(float, y), Size, OUT(float, out), Size n) {
    STREAM(out, 0, n, a * x[i] + y[i])
}

export void stencil(IN(float, a), Size rows, Size w, OUT(float, out), Size, Size) {
    for (Size row = 1; row < rows - 1; row++) {
        Size first = row * w + 1, end = row * w + w - 1;
        STREAM(out, first, end, 0.2f * (a[i] + a[i - w] + a[i + w] + a[i - 1] + a[i + 1]))
    }
}

export void binary_search(IN(int, table), Size length, IN(int, keys), Size, OUT(int, out), Size n) {
    foreach (i = 0 ... n) {
        int key = keys[i], low = 0, high = length;
        while (low < high) {
            int middle = (low + high) >> 1;
            bool is_below = table[middle] < key;
            low = select(is_below, middle + 1, low);
            high = select(is_below, high, middle);
        }
        out[i] = low;
    }
}

// Rows of 0 to 32 fill no gang, so this is scalar code.
export void csr_matvec(IN(int, starts), Size, IN(int, columns), Size, IN(float, values), Size,
                       IN(float, x), Size, OUT(float, out), Size n) {
    for (Size row = 0; row < n; row++) {
        Number total = 0;
        for (Size k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
        out[row] = total;
    }
}

export void softmax(IN(float, x), Size rows, Size n, OUT(float, out), Size, Size) {
    for (Size i = 0; i < rows; i++, x += n, out += n) {
        float tops = floatbits(0xFF800000), totals = 0;
        foreach (k = 0 ... n) tops = max(tops, x[k]);
        Number top = reduce_max(tops);
        foreach (k = 0 ... n) {
            float e = exp(x[k] - top);
            out[k] = e;
            totals += e;
        }
        Number total = reduce_add(totals);
        foreach (k = 0 ... n) out[k] /= total;
    }
}

export void layer_norm(IN(float, x), Size rows, Size n, IN(float, gain), Size, IN(float, bias),
                       Size, OUT(float, out), Size, Size) {
    for (Size i = 0; i < rows; i++, x += n, out += n) {
        float totals = 0, squares = 0;
        foreach (k = 0 ... n) totals += x[k];
        Number mean = reduce_add(totals) / n;
        foreach (k = 0 ... n) squares += (x[k] - mean) * (x[k] - mean);
        Number scale = 1.0f / sqrt(reduce_add(squares) / n + 1e-5f);
        foreach (k = 0 ... n) out[k] = (x[k] - mean) * scale * gain[k] + bias[k];
    }
}

// A recurrence has no lanes along its row. Four scalar rows at once are quicker than gathers.
export void smooth(IN(float, x), Size rows, Size n, Number weight, OUT(float, out), Size, Size) {
    for (Size i = 0; i < rows; i += 4) {
        Size starts[4];
        Number last[4];
        for (Size r = 0; r < 4; r++) {
            starts[r] = min(i + r, rows - 1) * n;
            out[starts[r]] = last[r] = x[starts[r]];
        }
        for (Size k = 1; k < n; k++) {
            for (Size r = 0; r < 4; r++) {
                last[r] = weight * x[starts[r] + k] + (1.0f - weight) * last[r];
                out[starts[r] + k] = last[r];
            }
        }
    }
}

export void floyd_warshall(IN(int, lengths), Size n, Size, Size via, OUT(int, out), Size, Size) {
    for (Size i = 0; i < n; i++) {
        Size first = lengths[i * n + via];
        foreach (j = 0 ... n) {
            out[i * n + j] = min(lengths[i * n + j], first + lengths[via * n + j]);
        }
    }
}

export void matmul(IN(float, a), Size rows, Size depth, IN(float, b), Size, Size n,
                   OUT(float, out), Size, Size) {
    for (Size i = 0; i < rows; i += 4) {
        Size own[4];
        for (Size r = 0; r < 4; r++) own[r] = min(i + r, rows - 1);
        foreach (j = 0 ... n) {
            float totals[4] = {0, 0, 0, 0};
            for (Size k = 0; k < depth; k++) {
                float factor = b[k * n + j];
                for (Size r = 0; r < 4; r++) totals[r] += a[own[r] * depth + k] * factor;
            }
            for (Size r = 0; r < 4; r++) out[own[r] * n + j] = totals[r];
        }
    }
}
