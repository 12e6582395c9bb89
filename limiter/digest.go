package limiter

import (
	"crypto/sha256"
	"encoding/hex"
)

// Digest turns a value that may be long, binary or secret into one fit for [Key.Value]: the first
// 128 bits of its SHA-256, in hexadecimal.
func Digest(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:16])
}
