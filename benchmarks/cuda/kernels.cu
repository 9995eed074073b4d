// The kernels of benchmarks/kernels/ours.py in CUDA C: the same algorithms, without bounds checks.
// Each takes the size of its grid first, and then the arguments of the vyre kernel.
// binary_search also takes the length of its table. A wide kernel gives each thread four elements.

#define KERNEL extern "C" __global__ void
#define IN(type) const type *__restrict__
#define OUT(type) type *__restrict__
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)

KERNEL mandelbrot(int rows, int columns, float left, float top, float pixel, int limit,
                  OUT(int) out) {
  int row = Y, column = X;
  if (row >= rows || column >= columns) return;
  float cx = left + float(column) * pixel, cy = top + float(row) * pixel;
  float x = 0, y = 0;
  int steps = 0;
  while (steps < limit && x * x + y * y <= 4.0f) {
    float next = x * x - y * y + cx;
    y = 2.0f * x * y + cy;
    x = next;
    ++steps;
  }
  out[row * columns + column] = steps;
}

KERNEL entropy(int n, IN(unsigned char) data, int window, int step, OUT(float) out) {
  int i = X;
  if (i >= n) return;
  int counts[256] = {};
  for (int k = 0; k < window; ++k) ++counts[data[i * step + k]];
  float bits = 0;
  for (int byte = 0; byte < 256; ++byte) {
    if (counts[byte] > 0) {
      float p = float(counts[byte]) / float(window);
      bits -= p * log2f(p);
    }
  }
  out[i] = bits;
}

KERNEL collatz(int n, IN(long long) starts, OUT(int) out) {
  int i = X;
  if (i >= n) return;
  int steps = 0;
  for (long long v = starts[i]; v != 1; ++steps) v = v & 1 ? 3 * v + 1 : v >> 1;
  out[i] = steps;
}

template <class T> struct alignas(16) Four { T at[4]; };

template <class T> __device__ Four<T> four(const T *first) { return *(const Four<T> *)first; }

template <class F, class T, class... S> __device__ Four<T> each(F f, Four<T> a, Four<S>... more) {
  for (int k = 0; k < 4; ++k) a.at[k] = f(a.at[k], more.at[k]...);
  return a;
}

template <class F, class T, class... S> __device__ void map_wide(int n, F f, T *out, S... in) {
  int i = 4 * X;
  if (i + 4 <= n) {
    *(Four<T> *)(out + i) = each(f, four(in + i)...);
  } else {
    for (; i < n; ++i) out[i] = f(in[i]...);
  }
}

__device__ unsigned mix(unsigned h) {
  h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
  h = (h ^ (h >> 13)) * 0xC2B2AE35u;
  return h ^ (h >> 16);
}

KERNEL hash_mix(int n, IN(unsigned) keys, OUT(unsigned) out) {
  int i = X;
  if (i < n) out[i] = mix(keys[i]);
}

KERNEL hash_mix_wide(int n, IN(unsigned) keys, OUT(unsigned) out) {
  map_wide(n, [](unsigned h) { return mix(h); }, out, keys);
}

__device__ float normal_cdf(float x) { return 0.5f * (1.0f + erff(x * 0.7071067811865476f)); }

__device__ float price(float s, float k, float t, float rate, float volatility) {
  float spread = volatility * sqrtf(t);
  float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
  return s * normal_cdf(d1) - k * expf(-rate * t) * normal_cdf(d1 - spread);
}

KERNEL black_scholes(int n, IN(float) spot, IN(float) strike, IN(float) years, float rate,
                     float volatility, OUT(float) out) {
  int i = X;
  if (i < n) out[i] = price(spot[i], strike[i], years[i], rate, volatility);
}

KERNEL black_scholes_wide(int n, IN(float) spot, IN(float) strike, IN(float) years, float rate,
                          float volatility, OUT(float) out) {
  auto f = [=](float s, float k, float t) { return price(s, k, t, rate, volatility); };
  map_wide(n, f, out, spot, strike, years);
}

KERNEL nbody(int n, IN(float) position, IN(float) mass, float softening, OUT(float) out) {
  int i = X;
  if (i >= n) return;
  float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
  float ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; ++j) {
    float dx = position[3 * j] - x, dy = position[3 * j + 1] - y, dz = position[3 * j + 2] - z;
    float squared = dx * dx + dy * dy + dz * dz + softening;
    float pull = mass[j] / (squared * sqrtf(squared));
    ax += dx * pull;
    ay += dy * pull;
    az += dz * pull;
  }
  out[3 * i] = ax;
  out[3 * i + 1] = ay;
  out[3 * i + 2] = az;
}

KERNEL saxpy(int n, float a, IN(float) x, IN(float) y, OUT(float) out) {
  int i = X;
  if (i < n) out[i] = a * x[i] + y[i];
}

KERNEL saxpy_wide(int n, float a, IN(float) x, IN(float) y, OUT(float) out) {
  map_wide(n, [=](float x, float y) { return a * x + y; }, out, x, y);
}

KERNEL stencil(int rows, int columns, IN(float) a, OUT(float) out) {
  if (Y >= rows || X >= columns) return;
  int pitch = columns + 2, at = (Y + 1) * pitch + X + 1;
  out[at] = 0.2f * (a[at] + a[at - pitch] + a[at + pitch] + a[at - 1] + a[at + 1]);
}

// A row's length must be a multiple of four. It writes the zeros at both ends of a row again.
KERNEL stencil_wide(int rows, int columns, IN(float) a, OUT(float) out) {
  int pitch = columns + 2, first = 4 * X, at = (Y + 1) * pitch + first;
  if (Y >= rows || first >= pitch) return;
  Four<float> here = four(a + at), above = four(a + at - pitch), below = four(a + at + pitch), mean;
  float row[6] = {a[at - 1], here.at[0], here.at[1], here.at[2], here.at[3], a[at + 4]};
  for (int k = 0; k < 4; ++k) {
    float sum = row[k + 1] + above.at[k] + below.at[k] + row[k] + row[k + 2];
    mean.at[k] = first + k == 0 || first + k == pitch - 1 ? 0 : 0.2f * sum;
  }
  *(Four<float> *)(out + at) = mean;
}

KERNEL binary_search(int n, IN(int) table, int length, IN(int) keys, OUT(int) out) {
  int i = X;
  if (i >= n) return;
  int key = keys[i], low = 0, high = length;
  while (low < high) {
    int middle = (low + high) >> 1;
    if (table[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  out[i] = low;
}

KERNEL csr_matvec(int n, IN(int) starts, IN(int) columns, IN(float) values, IN(float) x,
                  OUT(float) out) {
  int row = X;
  if (row >= n) return;
  float total = 0;
  for (int k = starts[row], end = starts[row + 1]; k < end; ++k) total += values[k] * x[columns[k]];
  out[row] = total;
}
