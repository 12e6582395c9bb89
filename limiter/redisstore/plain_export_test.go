package redisstore

// AvoidPlainPath has lua/general.lua answer all of the backend's messages.
func (b *Backend) AvoidPlainPath() { b.generalOnly = true }
