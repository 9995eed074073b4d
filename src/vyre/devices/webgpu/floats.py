"""IEEE 754 arithmetic in WGSL, which promises much less.

A driver may reassociate, fuse or split operations, flush subnormal numbers to zero, be a few units
off in a quotient or a root, and assume that no float is infinite or NaN, as Metal's fast math does.
So a float travels as its bits, and each operation is a function:

- A sum, product or fused multiply-add of f32 uses the hardware, and starts again with integers if
  a subnormal number may be involved. Its operands and its result pass through zeros that the
  compiler cannot know, so that it can neither fold a test of their bits nor join two operations.
- A quotient or root of f32 takes the hardware's as an estimate, and corrects it with integers.
- Under `fast_math`, the hardware's answer stands.

All of this is about f32. No adapter's own f64 is used: see passes/soft_floats.py.
"""

from __future__ import annotations

from vyre.devices.webgpu.abi import Features

CONSTANTS = """\
const SIGN = 0x80000000u;
const INFINITE = 0x7f800000u;
const NO_NUMBER = 0x7fc00000u;
const NORMAL = 0x800000u;"""

F32_FUNCTIONS = {
    "hidden_float": """
fn hidden_float(a: u32) -> f32 { return bitcast<f32>(a ^ p[1].w); }""",
    "hidden_bits": """
fn hidden_bits(a: f32) -> u32 { return bitcast<u32>(a) ^ p[1].y; }""",
    "Parts": """
// 24 digits that start with a one, unless they are zero, and their biased exponent.
struct Parts { digits: u32, power: i32 }""",
    "parts": """
fn parts(a: u32) -> Parts {
  let field = max((a & INFINITE) >> 23u, 1u);
  let digits = (a & ~SIGN) - ((field - 1u) << 23u);
  let shift = countLeadingZeros(digits) - 8u;
  return Parts(digits << shift, i32(field - shift));
}""",
    "rounded": """
// From 31 digits that start with a one, and whose last is set if any later one would be.
fn rounded(digits: u32, power: i32) -> u32 {
  let shift = u32(clamp(1 - power, 0, 31));
  let kept = (digits >> shift) | u32(((digits >> shift) << shift) != digits);
  let fraction = (kept + 0x3fu + ((kept >> 7u) & 1u)) >> 7u;
  return min((u32(clamp(power, 1, 255) - 1) << 23u) + fraction, INFINITE);
}""",
    "is_ordinary": """
// Finite, and so far from zero that nothing has been flushed.
fn is_ordinary(a: u32) -> bool { return (a & INFINITE) - 2u * NORMAL < 253u * NORMAL; }""",
    "digit_product": """
// The low and high words of the product of two numbers of 24 digits, times 2**14.
fn digit_product(a: u32, b: u32) -> vec2u {
  let x = vec2u((a << 7u) & 0xffffu, a >> 9u);
  let y = vec2u((b << 7u) & 0xffffu, b >> 9u);
  let middle = x.x * y.y + x.y * y.x + ((x.x * y.x) >> 16u);
  return vec2u((a * b) << 14u, x.y * y.y + (middle >> 16u));
}""",
    "special_product": """
// The size of a product that has a factor of zero, infinity or NaN. For any other, 1.
fn special_product(a: u32, b: u32) -> u32 {
  let least = min(a & ~SIGN, b & ~SIGN);
  let most = max(a & ~SIGN, b & ~SIGN);
  return select(min(least, 1u), select(most, NO_NUMBER, least == 0u), most >= INFINITE);
}""",
    "magnified": """
// A small number times 2**64.
fn magnified(a: u32) -> f32 {
  let tiny = bitcast<u32>(f32(i32(a & ~SIGN)) * 0x1p-85f) | (a & SIGN);
  return bitcast<f32>(select(a + 64u * NORMAL, tiny, (a & INFINITE) == 0u));
}""",
    "f32_add": """
fn f32_add(a: u32, b: u32) -> u32 {
  var sum = hidden_bits(hidden_float(a) + hidden_float(b));
  // From 2**-100 up, a sum absorbs any subnormal term. Below, its terms are small or opposite.
  if ((sum & INFINITE) < 27u * NORMAL) {
    let large = bitcast<u32>(magnified(a) + magnified(b));
    let tiny = u32(i32(bitcast<f32>(large & ~SIGN) * 0x1p85f)) | (large & SIGN);
    let opposed = select(0u, NO_NUMBER, (a & INFINITE) == INFINITE);
    sum = select(large - 64u * NORMAL, tiny, (large & INFINITE) < 65u * NORMAL);
    sum = select(select(sum, a, ((a | b) & ~SIGN) == 0u), opposed, (a ^ b) == SIGN);
  }
  return sum;
}""",
    "f32_sub": """
fn f32_sub(a: u32, b: u32) -> u32 { return f32_add(a, b ^ SIGN); }""",
    "f32_mul": """
fn f32_mul(a: u32, b: u32) -> u32 {
  var product = hidden_bits(hidden_float(a) * hidden_float(b));
  if (!is_ordinary(product)) {
    let x = parts(a);
    let y = parts(b);
    let words = digit_product(x.digits, y.digits);
    let carry = words.y >> 29u;
    let digits = (words.y << (2u - carry)) | u32(words.x != 0u);
    let size = rounded(digits, x.power + y.power - 127 + i32(carry));
    let special = special_product(a, b);
    product = select(special, size, special == 1u) | ((a ^ b) & SIGN);
  }
  return product;
}""",
    "shifted_down": """
// Of two words. The last bit is set if a one is lost.
fn shifted_down(a: vec2u, count: u32) -> vec2u {
  let x = select(a, vec2u(a.y | u32(a.x != 0u), 0u), count >= 32u);
  let n = min(count, 63u) & 31u;
  let low = (x.x >> n) | ((x.y << 1u) << (31u - n));
  return vec2u(low | u32(((x.x >> n) << n) != x.x), x.y >> n);
}""",
    "negated": """
fn negated(a: vec2u) -> vec2u { return vec2u(0u - a.x, ~a.y + u32(a.x == 0u)); }""",
    "integer_fma": """
fn integer_fma(a: u32, b: u32, c: u32) -> u32 {
  let x = parts(a);
  let y = parts(b);
  let z = parts(c);
  // Bit 60 of each term stands for its power. The term with the lesser power moves down.
  let product = digit_product(x.digits, y.digits);
  let addend = vec2u(0u, z.digits << 5u);
  let powers = vec2i(x.power + y.power - 127, select(z.power, -999, z.digits == 0u));
  let leads = powers.x >= powers.y;
  let first = select(addend, product, leads);
  let moved = shifted_down(select(product, addend, leads), u32(abs(powers.x - powers.y)));
  let is_opposed = (a ^ b ^ c) >= SIGN;
  let second = select(moved, negated(moved), is_opposed);
  let sum = vec2u(first.x + second.x, first.y + second.y + u32(first.x + second.x < first.x));
  let size = select(sum, negated(sum), sum.y >= SIGN);
  let top = select(size, vec2u(0u, size.x), size.y == 0u);
  let n = countLeadingZeros(top.y) & 31u;
  let high = (top.y << n) | ((top.x >> 1u) >> (31u - n));
  let digits = (high >> 1u) | u32(((high & 1u) | (top.x << n)) != 0u);
  let power = max(powers.x, powers.y) + select(3, -29, size.y == 0u) - i32(n);
  let sign = (select(c, a ^ b, leads) ^ sum.y) & SIGN;
  var result = select(rounded(digits, power) | sign, 0u, top.y == 0u);
  let special = special_product(a, b);
  let rest = c & ~SIGN;
  result = select(result, c, (special == 0u) | (rest >= INFINITE));
  result = select(result, 0u, ((special | rest) == 0u) & is_opposed);
  result = select(result, special | ((a ^ b) & SIGN), (special >= INFINITE) & (rest <= INFINITE));
  return select(result, NO_NUMBER, (special == INFINITE) & (rest == INFINITE) & is_opposed);
}""",
    "f32_div": """
fn f32_div(a: u32, b: u32) -> u32 {
  let x = parts(a);
  let y = parts(b);
  let doubles = u32(x.digits < y.digits);
  let top = x.digits << doubles;
  let bottom = y.digits | NORMAL;
  // The estimate is made too low, by so little that what remains fits a word.
  let estimate = u32(i32(f32(i32(top)) / f32(i32(bottom)) * 0x1p24f)) - 32u;
  let rest = (top << 24u) - estimate * bottom;
  let more = rest / bottom;
  let digits = ((estimate + more) << 6u) | u32(more * bottom != rest);
  let size = rounded(digits, x.power - y.power + 127 - i32(doubles));
  // Dividing by zero is like multiplying by infinity, and the other way round.
  let is_extreme = ((b & ~SIGN) == 0u) | ((b & ~SIGN) == INFINITE);
  let special = special_product(a, select(b, b ^ INFINITE, is_extreme));
  return select(special, size, special == 1u) | ((a ^ b) & SIGN);
}""",
    "f32_sqrt": """
fn f32_sqrt(a: u32) -> u32 {
  let x = parts(a);
  let square = (x.digits | NORMAL) << u32(~x.power & 1);
  let estimate = u32(i32(sqrt(f32(i32(square)) * 0x1p25f))) - 24u;
  // Newton's step from below gives the whole part of the root, or one more.
  let guess = estimate + ((square << 25u) - estimate * estimate) / (2u * estimate);
  let rest = i32((square << 25u) - guess * guess);
  let root = rounded(((guess - u32(rest < 0)) << 6u) | u32(rest != 0), (x.power + 127) >> 1u);
  return select(select(root, a, (a >= INFINITE) | (x.digits == 0u)), NO_NUMBER, a > SIGN);
}""",
}

_FUSED = """
fn f32_fma(a: u32, b: u32, c: u32) -> u32 {
  let x = bitcast<vec3f>(vec3u(a, b, c) ^ p[1].yzw);
  var result = hidden_bits(fma(x.x, x.y, x.z));
  let least = min(min((a << 1u) - 1u, (b << 1u) - 1u), (c << 1u) - 1u);  // Zero wraps.
  if (!is_ordinary(result) | (least < 2u * NORMAL - 1u)) { result = integer_fma(a, b, c); }
  return result;
}"""
_UNFUSED = """
fn f32_fma(a: u32, b: u32, c: u32) -> u32 { return integer_fma(a, b, c); }"""

# Each operation as WGSL spells it, and how many operands it has.
_NATIVE = {
    "add": ("{} + {}", 2),
    "sub": ("{} - {}", 2),
    "mul": ("{} * {}", 2),
    "div": ("{} / {}", 2),
    "neg": ("-{}", 1),
    "abs": ("abs({})", 1),
    "sqrt": ("sqrt({})", 1),
    "fma": ("fma({}, {}, {})", 3),
}


def _fast(name: str, spelling: str, count: int) -> str:
    """A function's parameter is never a constant, so this keeps WGSL from refusing an infinity."""
    params = ", ".join(f"a{k}: u32" for k in range(count))
    result = spelling.format(*(f"bitcast<f32>(a{k})" for k in range(count)))
    return f"fn fast_f32_{name}({params}) -> u32 {{ return bitcast<u32>({result}); }}"


def functions(features: Features) -> dict[str, str]:
    """By name. Each may call those before it."""
    fast = {f"fast_f32_{name}": _fast(name, *form) for name, form in _NATIVE.items()}
    return {**F32_FUNCTIONS, "f32_fma": _FUSED if features.fused_fma else _UNFUSED, **fast}
