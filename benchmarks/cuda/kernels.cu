// The kernels of benchmarks/kernels/ours.py in CUDA C: the same algorithms, without bounds checks.
// Each takes the size of its grid first, and then the arguments of the vyre kernel.
// binary_search also takes the length of its table.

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

KERNEL hash_mix(int n, IN(unsigned) keys, OUT(unsigned) out) {
  int i = X;
  if (i >= n) return;
  unsigned h = keys[i];
  h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
  h = (h ^ (h >> 13)) * 0xC2B2AE35u;
  out[i] = h ^ (h >> 16);
}

__device__ float normal_cdf(float x) { return 0.5f * (1.0f + erff(x * 0.7071067811865476f)); }

KERNEL black_scholes(int n, IN(float) spot, IN(float) strike, IN(float) years, float rate,
                     float volatility, OUT(float) out) {
  int i = X;
  if (i >= n) return;
  float s = spot[i], k = strike[i], t = years[i];
  float spread = volatility * sqrtf(t);
  float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
  out[i] = s * normal_cdf(d1) - k * expf(-rate * t) * normal_cdf(d1 - spread);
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

KERNEL stencil(int rows, int columns, IN(float) a, OUT(float) out) {
  if (Y >= rows || X >= columns) return;
  int pitch = columns + 2, at = (Y + 1) * pitch + X + 1;
  out[at] = 0.2f * (a[at] + a[at - pitch] + a[at + pitch] + a[at - 1] + a[at + 1]);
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
