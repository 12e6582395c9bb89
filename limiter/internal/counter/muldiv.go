package counter

import "math/bits"

// mulDiv divides a × b + c by d, for numbers that are not negative. The product needs 128 bits: a
// limit of 10^12 times a year in milliseconds is 3 × 10^22. The quotient saturates at 2^62.
func mulDiv(a, b, c, d int64) (quotient, remainder int64) {
	const most = 1 << 62
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	hi += carry
	if hi >= uint64(d) {
		return most, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, most)), int64(r)
}
