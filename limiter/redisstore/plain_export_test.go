package redisstore

import "rate-limiting-go/limiter/fleet"

// AvoidPlainPath has lua/general.lua answer all of the backend's messages.
func (b *Backend) AvoidPlainPath() { b.generalOnly = true }

// IsPlainFlush reports whether a confirmation of c goes to lua/plain.lua.
func IsPlainFlush(c *fleet.Call) bool { return isSimpleFlush(c) && isPlain(flush, []*fleet.Call{c}) }
